package config

import (
	"cmp"
	"slices"
)

// Provider is the name of a kind of Git host.
type Provider string

// The providers. AnyGit is a Git server with no API that fluxstrap knows.
const (
	GitHub  Provider = "github"
	Gitea   Provider = "gitea"
	Forgejo Provider = "forgejo"
	AnyGit  Provider = "git"
)

// Capability is a part of a Git host's API that a provider may lack. Its value is its name in messages.
type Capability string

// The capabilities.
const (
	Repositories   Capability = "repository settings"
	DeployKeys     Capability = "deploy keys"
	PullRequests   Capability = "pull requests"
	Webhooks       Capability = "webhooks"
	BranchRules    Capability = "branch rules"
	CommitStatuses Capability = "commit statuses"
	GitHubApps     Capability = "GitHub Apps"
)

// ProviderSpec is one row of the table of providers. The API clients are in the packages under internal/forge.
type ProviderSpec struct {
	Name Provider
	// Title is the name of the product, for messages.
	Title        string
	Capabilities []Capability
	// Locate parses the address of a repository.
	Locate func(address string) (Repo, error)

	// DefaultHost is the provider's public service, if it has one.
	DefaultHost string
	// HostVariables and TokenVariables are the environment variables with the user's host and token, in order.
	HostVariables, TokenVariables []string
	// TokenCommand prints the user's token if no environment variable has one. It gets the host as its last argument.
	TokenCommand []string
	// GitUser is the user name that goes with a token for Git over HTTPS.
	GitUser string

	// RSABits is the default size of a new RSA key.
	RSABits int
	// SSHUsesHTTPSPort says that an SSH URL keeps the port of --hostname, as the flux CLI writes it.
	SSHUsesHTTPSPort bool
	// KeyEndsWithToken says that the host deletes a deploy key together with the token that added it.
	KeyEndsWithToken bool

	// Receiver is the type of Flux's Receiver for the host's webhooks, and the events that it accepts.
	Receiver struct {
		Type   string
		Events []string
	}
	Needs Needs
}

// Needs says what a token must have for each task. Each text completes the sentence "use a token with …".
type Needs struct{ Install, Read, Push, Create, Keys, Webhooks, PullRequests string }

// Providers returns the table of providers.
func Providers() []ProviderSpec {
	return []ProviderSpec{gitHubSpec(), giteaSpec(), forgejoSpec(), anyGitSpec()}
}

// Spec returns the provider's row. An unset provider is GitHub. A name with no row has no token and no capability.
func (p Provider) Spec() ProviderSpec {
	for _, spec := range Providers() {
		if spec.Name == cmp.Or(p, GitHub) {
			return spec
		}
	}
	return ProviderSpec{Name: p}
}

// Has reports whether the provider has a capability.
func (p Provider) Has(capability Capability) bool {
	return slices.Contains(p.Spec().Capabilities, capability)
}

// Locate parses the address of a repository by the rules of the provider.
func (p Provider) Locate(address string) (Repo, error) { return p.Spec().Locate(address) }

// TokenVariables returns the environment variables that may contain the user's token, in order.
func (p Provider) TokenVariables() []string { return p.Spec().TokenVariables }

func gitHubSpec() ProviderSpec {
	spec := ProviderSpec{
		Name: GitHub, Title: "GitHub", Locate: ParseRepo,
		Capabilities: []Capability{
			Repositories, DeployKeys, PullRequests, Webhooks, BranchRules, CommitStatuses, GitHubApps,
		},
		DefaultHost:    GitHubHost,
		HostVariables:  []string{"GITHUB_SERVER_URL"},
		TokenVariables: []string{"GITHUB_TOKEN", "GH_TOKEN"},
		TokenCommand:   []string{"gh", "auth", "token", "--hostname"},
		// A personal token works with any user name, and an installation token only with this one.
		GitUser: "x-access-token",
		RSABits: 2048, SSHUsesHTTPSPort: true, KeyEndsWithToken: true,
		Needs: Needs{
			Install:      "the repo scope, or a fine-grained one with Contents and Administration set to read and write",
			Read:         "the permission Contents: read",
			Push:         "the repo scope or the permission Contents: read and write",
			Create:       "the permission Administration: read and write on all of the owner's repositories",
			Keys:         "the permission Administration: read and write, from an admin of the repository",
			Webhooks:     "the permission Webhooks: read and write, from an admin of the repository",
			PullRequests: "the permission Pull requests: read and write",
		},
	}
	// GitHub sends a ping first, which a Receiver would otherwise answer with status 400.
	spec.Receiver.Type, spec.Receiver.Events = "github", []string{"ping", "push"}
	return spec
}

func giteaSpec() ProviderSpec {
	const write, asAdmin = "the scope write:repository", ", from an admin of the repository"
	return ProviderSpec{
		Name: Gitea, Title: "Gitea", Locate: ParseRepo,
		Capabilities:   []Capability{Repositories, DeployKeys, PullRequests, Webhooks, BranchRules},
		TokenVariables: []string{"GITEA_TOKEN", "FORGEJO_TOKEN"},
		GitUser:        "git",
		RSABits:        3072, // by default, Gitea rejects a shorter key
		// Gitea's deliveries also have the headers that the Receiver for GitHub reads.
		Receiver: gitHubSpec().Receiver,
		Needs: Needs{
			Install: write, Read: "the scope read:repository", Push: write, PullRequests: write,
			Create: write + ", and write:organization or write:user",
			Keys:   write + asAdmin, Webhooks: write + asAdmin,
		},
	}
}

func forgejoSpec() ProviderSpec {
	spec := giteaSpec()
	spec.Name, spec.Title = Forgejo, "Forgejo"
	spec.TokenVariables = []string{"FORGEJO_TOKEN", "GITEA_TOKEN"}
	return spec
}

func anyGitSpec() ProviderSpec {
	return ProviderSpec{
		Name: AnyGit, Title: "plain Git", Locate: ParseURL,
		TokenVariables: []string{"GIT_PASSWORD"},
		// A server may check the name, so the token is tested with the name that the cluster would get.
		GitUser: "git",
		RSABits: 2048,
		Needs: Needs{
			Install: "write access, and set --username if the server checks it",
			Read:    "read access", Push: "write access",
		},
	}
}
