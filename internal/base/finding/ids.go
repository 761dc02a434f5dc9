package finding

import "slices"

// ID names a check. IDs are public: scripts match on them and --allow takes them.
type ID string

// The checks. docs/checks.md gives the meaning and the fix of each.
const (
	ClusterReachable    ID = "cluster.reachable"
	ClusterVersion      ID = "cluster.version"
	ClusterPermissions  ID = "cluster.rights"
	ClusterControlPlane ID = "cluster.control-plane"
	ClusterTerminating  ID = "cluster.terminating"
	ClusterAdmission    ID = "cluster.admission"
	ClusterPlatform     ID = "cluster.platform"

	RepoAccess      ID = "repo.access"
	TokenValid      ID = "token.valid"
	TokenExpiry     ID = "token.expiry"
	RepoPush        ID = "repo.push"
	RepoProtected   ID = "repo.protected"
	RepoPullRequest ID = "repo.pull-request"
	RepoSize        ID = "repo.size"
	RepoWebhook     ID = "repo.webhook"

	CredentialUsable  ID = "credential.usable"
	CredentialKeys    ID = "credential.keys"
	CredentialShared  ID = "credential.shared"
	CredentialHostKey ID = "credential.host-key"
	CredentialStale   ID = "credential.stale"

	ConfigUnset      ID = "config.unset"
	InputVariable    ID = "input.variable"
	FluxRelease      ID = "flux.release"
	FluxProfile      ID = "flux.profile"
	FluxVersion      ID = "flux.version"
	FluxDowngrade    ID = "flux.downgrade"
	FluxInstalled    ID = "flux.installed"
	FluxDuplicate    ID = "flux.duplicate"
	FluxHandEdits    ID = "flux.hand-edits"
	OperatorInstance ID = "operator.instance"
	OperatorOption   ID = "operator.option"
	FluxForeign      ID = "flux.foreign"
	FluxTakeover     ID = "flux.takeover"
	FluxShared       ID = "flux.shared"

	SyncTarget    ID = "sync.target"
	SyncSuspended ID = "sync.suspended"
	FluxDrift     ID = "flux.drift"
	SyncFollows   ID = "sync.follows"
	SyncSignature ID = "sync.signature"
	SyncAhead     ID = "sync.ahead-of-merge"
	SyncDeleting  ID = "sync.deleting"

	PlanDeletesFlux ID = "plan.deletes-flux"
	PlanDeletes     ID = "plan.deletes"
	PlanProtect     ID = "plan.protect"
	PlanImmutable   ID = "plan.immutable"
	PlanStalls      ID = "plan.stalls"
	PlanLeftover    ID = "plan.leftover"
	PlanChanges     ID = "plan.changes"

	PrerequisiteSource  ID = "prerequisite.source"
	PrerequisiteChart   ID = "prerequisite.chart"
	PrerequisiteObjects ID = "prerequisite.objects"

	BuildRoot        ID = "build.root"
	BuildChild       ID = "build.child"
	BuildPatches     ID = "build.patches"
	BuildVariables   ID = "build.variables"
	BuildInputs      ID = "build.inputs"
	BuildKinds       ID = "build.kinds"
	BuildAPIVersions ID = "build.api-versions"
	BuildSchema      ID = "build.schema"
	BuildDecryption  ID = "build.decryption"
	BuildReference   ID = "build.reference"
	BuildDuplicate   ID = "build.duplicate"
	BuildControllers ID = "build.controllers"
	BuildCycle       ID = "build.cycle"
	BuildUnlisted    ID = "build.unlisted"
	BuildPlainSecret ID = "build.plain-secret"
	BuildChart       ID = "build.chart"
	BuildValues      ID = "build.values"

	StartDeadlock ID = "start.deadlock"
	StartOrder    ID = "start.order"
	StartDelay    ID = "start.delay"
	StartInputs   ID = "start.inputs"
	BuildUnknown  ID = "build.unknown"

	CRDPresent        ID = "crd.present"
	CRDStoredVersions ID = "crd.stored-versions"
	CRDInUse          ID = "crd.in-use"
	FluxUpgrade       ID = "flux.upgrade"
	FluxBehaviour     ID = "flux.behaviour"
	FluxArguments     ID = "flux.arguments"
	FluxRollback      ID = "flux.rollback"
	FluxShardInUse    ID = "flux.shard-in-use"

	CapacityFit      ID = "capacity.fit"
	CapacityEviction ID = "capacity.eviction"
	CapacityQuota    ID = "capacity.quota"
	CapacityLimits   ID = "capacity.limits"
	CapacityStorage  ID = "capacity.storage"

	RotateSOPS      ID = "credential.age-key"
	ProbeSafe       ID = "probe.safe"
	FleetConflict   ID = "fleet.conflict"
	UninstallShared ID = "uninstall.shared"

	ControllerRunning   ID = "controller.running"
	ControllerCreate    ID = "controller.create"
	ControllerSchedule  ID = "controller.schedule"
	ControllerImage     ID = "controller.image"
	ControllerCrash     ID = "controller.crash"
	ControllerProbe     ID = "controller.probe"
	ControllerStuck     ID = "controller.stuck"
	PrerequisiteRunning ID = "prerequisite.running"

	SyncFetch    ID = "sync.fetch"
	SyncArtifact ID = "sync.artifact"
	SyncApply    ID = "sync.apply"
	SyncHealth   ID = "sync.health"
	SyncTree     ID = "sync.tree"
	SyncTimeout  ID = "sync.timeout"

	NotifyCoverage ID = "notify.coverage"
	NotifyAlert    ID = "notify.alert"
	NotifyWebhook  ID = "notify.webhook"
	NotifyStatus   ID = "notify.status"
)

// A check that is final cannot be waived with --allow. It either never stops a run before its first write,
// or leaves it nothing to go on with.
const (
	final    = false
	waivable = true
)

type check struct {
	id       ID
	waivable bool
}

// checks lists every check, in the order in which findings are shown.
func checks() []check {
	return []check{
		{ClusterReachable, final},
		{ClusterVersion, waivable},
		{ClusterPermissions, waivable},
		{ClusterControlPlane, waivable},
		{ClusterTerminating, waivable},
		{ClusterAdmission, waivable},
		{ClusterPlatform, final},

		{RepoAccess, final},
		{TokenValid, final},
		{TokenExpiry, final},
		{RepoPush, waivable},
		{RepoProtected, waivable},
		{RepoPullRequest, final},
		{RepoSize, final},
		{RepoWebhook, waivable},

		{CredentialUsable, final},
		{CredentialKeys, waivable},
		{CredentialShared, waivable},
		{CredentialHostKey, final},
		{CredentialStale, final},
		{RotateSOPS, final},

		{ConfigUnset, final},
		{InputVariable, final},
		{FluxRelease, final},
		{FluxProfile, final},
		{FluxVersion, final},
		{FluxDowngrade, waivable},
		{FluxInstalled, final},
		{FluxDuplicate, final},
		{FluxHandEdits, waivable},
		{OperatorInstance, final},
		{OperatorOption, final},
		{FluxForeign, waivable},
		{FluxTakeover, waivable},
		{FluxShared, waivable},

		{SyncTarget, waivable},
		{SyncSuspended, waivable},
		{FluxDrift, waivable},
		{SyncFollows, waivable},
		{SyncSignature, final},
		{SyncAhead, waivable},
		{SyncDeleting, waivable},

		{PlanDeletesFlux, waivable},
		{PlanDeletes, waivable},
		{PlanProtect, final},
		{PlanImmutable, waivable},
		{PlanStalls, waivable},
		{PlanLeftover, final},
		{PlanChanges, final},

		{PrerequisiteSource, final},
		{PrerequisiteChart, final},
		{PrerequisiteObjects, waivable},

		{BuildRoot, waivable},
		{BuildChild, waivable},
		{BuildChart, waivable},
		{BuildValues, waivable},
		{BuildPatches, waivable},
		{BuildVariables, waivable},
		{BuildInputs, waivable},
		{BuildKinds, waivable},
		{BuildAPIVersions, waivable},
		{BuildSchema, waivable},
		{BuildDecryption, waivable},
		{BuildReference, waivable},
		{BuildDuplicate, waivable},
		{BuildControllers, waivable},
		{BuildCycle, waivable},
		{BuildUnlisted, waivable},
		{BuildPlainSecret, waivable},

		{StartDeadlock, waivable},
		{StartOrder, final},
		{StartDelay, waivable},
		{StartInputs, waivable},
		{BuildUnknown, final},

		{CRDPresent, waivable},
		{CRDStoredVersions, waivable},
		{CRDInUse, waivable},
		{FluxUpgrade, waivable},
		{FluxBehaviour, waivable},
		{FluxArguments, waivable},
		{FluxRollback, final},
		{FluxShardInUse, waivable},

		{CapacityFit, waivable},
		{CapacityEviction, waivable},
		{CapacityQuota, waivable},
		{CapacityLimits, waivable},
		{CapacityStorage, waivable},

		{ProbeSafe, final},
		{FleetConflict, final},
		{UninstallShared, waivable},

		{ControllerRunning, final},
		{ControllerCreate, final},
		{ControllerSchedule, final},
		{ControllerImage, final},
		{ControllerCrash, final},
		{ControllerProbe, final},
		{ControllerStuck, final},
		{PrerequisiteRunning, final},

		{SyncFetch, final},
		{SyncArtifact, final},
		{SyncApply, final},
		{SyncHealth, final},
		{SyncTree, final},
		{SyncTimeout, final},

		{NotifyCoverage, waivable},
		{NotifyAlert, final},
		{NotifyWebhook, final},
		{NotifyStatus, final},
	}
}

// Waivable returns the checks that --allow takes.
func Waivable() (ids []ID) {
	for _, c := range checks() {
		if c.waivable {
			ids = append(ids, c.id)
		}
	}
	return ids
}

// Sorted returns the findings in the order of their checks.
func (l List) Sorted() List {
	position := map[ID]int{}
	for i, c := range checks() {
		position[c.id] = i
	}
	return slices.SortedStableFunc(slices.Values(l), func(a, b Finding) int { return position[a.ID] - position[b.ID] })
}
