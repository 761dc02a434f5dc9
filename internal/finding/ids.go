package finding

// ID names a check. IDs are public: scripts match on them and --allow takes them.
type ID string

// The checks. docs/checks.md gives the meaning and the fix of each.
const (
	ClusterReachable    ID = "cluster.reachable"
	ClusterVersion      ID = "cluster.version"
	ClusterPermissions  ID = "cluster.rights"
	ClusterControlPlane ID = "cluster.control-plane"
	ClusterAdmission    ID = "cluster.admission"
	ClusterTerminating  ID = "cluster.terminating"
	ClusterPlatform     ID = "cluster.platform"

	CapacityFit      ID = "capacity.fit"
	CapacityEviction ID = "capacity.eviction"
	CapacityQuota    ID = "capacity.quota"
	CapacityLimits   ID = "capacity.limits"
	CapacityStorage  ID = "capacity.storage"

	CRDPresent        ID = "crd.present"
	CRDStoredVersions ID = "crd.stored-versions"
	CRDInUse          ID = "crd.in-use"

	FluxRelease    ID = "flux.release"
	FluxVersion    ID = "flux.version"
	FluxDowngrade  ID = "flux.downgrade"
	FluxProfile    ID = "flux.profile"
	FluxInstalled  ID = "flux.installed"
	FluxForeign    ID = "flux.foreign"
	FluxDuplicate  ID = "flux.duplicate"
	FluxHandEdits  ID = "flux.hand-edits"
	FluxDrift      ID = "flux.drift"
	FluxShardInUse ID = "flux.shard-in-use"
	FluxUpgrade    ID = "flux.upgrade"
	FluxTakeover   ID = "flux.takeover"

	TokenValid  ID = "token.valid"
	TokenExpiry ID = "token.expiry"

	RepoAccess      ID = "repo.access"
	RepoPush        ID = "repo.push"
	RepoProtected   ID = "repo.protected"
	RepoPullRequest ID = "repo.pull-request"
	RepoSize        ID = "repo.size"
	RepoWebhook     ID = "repo.webhook"

	InputVariable ID = "input.variable"

	ConfigUnset ID = "config.unset"

	CredentialUsable  ID = "credential.usable"
	CredentialKeys    ID = "credential.keys"
	CredentialHostKey ID = "credential.host-key"
	CredentialShared  ID = "credential.shared"
	CredentialStale   ID = "credential.stale"

	BuildRoot        ID = "build.root"
	BuildChild       ID = "build.child"
	BuildKinds       ID = "build.kinds"
	BuildSchema      ID = "build.schema"
	BuildControllers ID = "build.controllers"
	BuildInputs      ID = "build.inputs"
	BuildAPIVersions ID = "build.api-versions"
	BuildPatches     ID = "build.patches"
	BuildDecryption  ID = "build.decryption"
	BuildDuplicate   ID = "build.duplicate"
	BuildVariables   ID = "build.variables"
	BuildReference   ID = "build.reference"
	BuildCycle       ID = "build.cycle"
	BuildUnknown     ID = "build.unknown"

	StartOrder    ID = "start.order"
	StartDeadlock ID = "start.deadlock"
	StartDelay    ID = "start.delay"
	StartInputs   ID = "start.inputs"

	PlanDeletes     ID = "plan.deletes"
	PlanDeletesFlux ID = "plan.deletes-flux"
	PlanChanges     ID = "plan.changes"
	PlanStalls      ID = "plan.stalls"
	PlanLeftover    ID = "plan.leftover"

	SyncTarget    ID = "sync.target"
	SyncSuspended ID = "sync.suspended"
	SyncFollows   ID = "sync.follows"
	SyncSignature ID = "sync.signature"
	SyncAhead     ID = "sync.ahead-of-merge"
	SyncDeleting  ID = "sync.deleting"
	SyncFetch     ID = "sync.fetch"
	SyncArtifact  ID = "sync.artifact"
	SyncApply     ID = "sync.apply"
	SyncHealth    ID = "sync.health"
	SyncTree      ID = "sync.tree"
	SyncTimeout   ID = "sync.timeout"

	PrerequisiteSource  ID = "prerequisite.source"
	PrerequisiteChart   ID = "prerequisite.chart"
	PrerequisiteObjects ID = "prerequisite.objects"
	PrerequisiteRunning ID = "prerequisite.running"

	OperatorInstance ID = "operator.instance"
	OperatorOption   ID = "operator.option"

	ControllerRunning  ID = "controller.running"
	ControllerCreate   ID = "controller.create"
	ControllerSchedule ID = "controller.schedule"
	ControllerImage    ID = "controller.image"
	ControllerCrash    ID = "controller.crash"
	ControllerProbe    ID = "controller.probe"

	ProbeSafe ID = "probe.safe"

	FleetConflict ID = "fleet.conflict"

	UninstallShared ID = "uninstall.shared"
)

// Waivable returns the checks that --allow takes. The others either never stop
// a run before its first write, or leave it nothing to go on with.
func Waivable() []ID {
	return []ID{
		ClusterVersion, ClusterPermissions, ClusterControlPlane, ClusterAdmission, ClusterTerminating,
		CapacityFit, CapacityEviction, CapacityQuota, CapacityLimits, CapacityStorage,
		CRDPresent, CRDStoredVersions, CRDInUse,
		FluxDowngrade, FluxForeign, FluxHandEdits, FluxDrift, FluxShardInUse, FluxTakeover, FluxUpgrade,
		RepoPush, RepoProtected, RepoWebhook, CredentialKeys, CredentialShared,
		BuildRoot, BuildKinds, BuildSchema, BuildControllers, BuildInputs, BuildAPIVersions, BuildPatches, BuildDecryption,
		BuildChild, BuildDuplicate, BuildVariables, BuildReference, BuildCycle,
		StartDeadlock, StartDelay, PlanDeletesFlux, PrerequisiteObjects,
		PlanDeletes, PlanStalls, SyncTarget, SyncSuspended, SyncFollows, SyncAhead, SyncDeleting, UninstallShared,
	}
}
