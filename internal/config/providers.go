package config

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

// Provider is the name of a kind of Git host.
type Provider string

// The providers. AnyGit is a Git server with no API that fluxstrap knows.
const (
	GitHub  Provider = "github"
	GitLab  Provider = "gitlab"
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
	DeployTokens   Capability = "deploy tokens"
	PullRequests   Capability = "pull requests"
	Webhooks       Capability = "webhooks"
	BranchRules    Capability = "branch rules"
	CommitStatuses Capability = "commit statuses"
	GitHubApps     Capability = "GitHub Apps"

	InternalVisibility Capability = "internal repositories"
)

// ProviderSpec is one row of the table of providers. The API clients are in the packages under internal/forge.
type ProviderSpec struct {
	Name Provider
	// Title is the name of the product, and RequestName its word for a pull request.
	Title, RequestName string
	Capabilities       []Capability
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

	// Receiver is for the host's webhooks.
	Receiver Receiver
	// StatusByID says that Flux needs the repository's ID, in place of its path, to set a commit status.
	StatusByID bool
	Needs      Needs
}

// Receiver is the type of a Flux Receiver, and the events that it accepts.
type Receiver struct {
	Type   string
	Events []string
}

// Needs says what a token must have for each task. Each text completes the sentence "use a token with …".
type Needs struct{ Install, Read, Push, Create, Keys, Webhooks, PullRequests string }

// ProviderNames returns the names in the table of providers.
func ProviderNames() (names []Provider) {
	for _, spec := range Providers() {
		names = append(names, spec.Name)
	}
	return names
}

// ProviderAt returns the provider whose public host this is, or whose environment variable specifies it.
// It is empty for any other host.
func ProviderAt(host string) Provider {
	for _, spec := range Providers() {
		named := spec.Name.HostFromEnvironment()
		// The host of an SSH address lacks the HTTPS port.
		if host != "" && slices.Contains([]string{spec.DefaultHost, named, HostOnly(named)}, host) {
			return spec.Name
		}
	}
	return ""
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
// While the provider is unset it may turn out to be GitLab, so a path with subgroups is accepted too.
func (p Provider) Locate(address string) (Repo, error) {
	repo, err := p.Spec().Locate(address)
	if err != nil && p == "" {
		if nested, err := ParseNestedRepo(address); err == nil {
			return nested, nil
		}
	}
	return repo, err
}

// TokenVariables returns the environment variables that may contain the user's token, in order.
func (p Provider) TokenVariables() []string { return p.Spec().TokenVariables }

// HasTokenInEnvironment reports whether one of the provider's token variables is set.
func (p Provider) HasTokenInEnvironment() bool { return firstSet(p.TokenVariables()) != "" }

// HostFromEnvironment returns the host in the first of the provider's host variables that is set; empty for none.
func (p Provider) HostFromEnvironment() string {
	return strings.TrimSuffix(BareHost(firstSet(p.Spec().HostVariables)), ":443")
}

func firstSet(variables []string) (value string) {
	for _, name := range variables {
		value = cmp.Or(value, os.Getenv(name))
	}
	return value
}

func isTokenVariable(name string) bool {
	return slices.ContainsFunc(Providers(), func(spec ProviderSpec) bool {
		return slices.Contains(spec.TokenVariables, name)
	})
}
