package config

// Profile names a set of controllers.
type Profile string

// The profiles. An unset profile is Auto.
const (
	Auto     Profile = "auto"
	Minimal  Profile = "minimal"
	Standard Profile = "standard"
	Full     Profile = "full"
)

// Size names the controllers' resource requests.
type Size string

// The sizes. DefaultSize is upstream's.
const (
	Small       Size = "small"
	DefaultSize Size = "default"
	Large       Size = "large"
)

// Platform names a kind of cluster with rules of its own for pods.
type Platform string

// The platforms.
const (
	NoPlatform Platform = "none"
	OpenShift  Platform = "openshift"
	Fargate    Platform = "fargate"
)

// Auth names the kind of credential that the cluster holds.
type Auth string

// The kinds of credential. GitHubApp is recognised in a cluster and kept, but not made.
const (
	DeployKey Auth = "deploy-key"
	Token     Auth = "token"
	NoAuth    Auth = "none"
	GitHubApp Auth = "github-app"
)

// Probe names a way to prove the sync.
type Probe string

// The probes. An unset probe is AutoProbe.
const (
	AutoProbe    Probe = "auto"
	CommitProbe  Probe = "commit"
	BranchProbe  Probe = "branch"
	PassiveProbe Probe = "passive"
)

// Output names the form of a result.
type Output string

// The forms. An unset output is Text.
const (
	Text  Output = "text"
	JSON  Output = "json"
	JUnit Output = "junit"
)
