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

// The kinds of credential. SSHKey is a key that a person registers, where DeployKey is registered through the API.
const (
	DeployKey   Auth = "deploy-key"
	SSHKey      Auth = "ssh-key"
	Token       Auth = "token"
	DeployToken Auth = "deploy-token"
	GitHubApp   Auth = "github-app"
	NoAuth      Auth = "none"
)

// Kind returns the kind of credential as the cluster sees it. There, it does not matter who created a key or a token.
func (a Auth) Kind() Auth {
	switch a {
	case SSHKey:
		return DeployKey
	case DeployToken:
		return Token
	}
	return a
}

// Visibility says who can see a repository.
type Visibility string

// The visibilities. Internal means every user who has signed in.
const (
	Private  Visibility = "private"
	Internal Visibility = "internal"
	Public   Visibility = "public"
)

// WantedVisibility returns the visibility that the user asked for. It is empty if they asked for none.
func (c Creation) WantedVisibility() Visibility {
	if c.Visibility != "" || c.Private == nil {
		return c.Visibility
	}
	return VisibilityOf(*c.Private)
}

// VisibilityOf returns the visibility of a repository on a host that has only private and public ones.
func VisibilityOf(private bool) Visibility {
	if private {
		return Private
	}
	return Public
}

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
	// Prometheus is for verify alone.
	Prometheus Output = "prometheus"
)
