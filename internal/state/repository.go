package state

import (
	"errors"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Reasons why a repository was not asked.
var (
	ErrNoRepository  = errors.New("no repository is named")
	ErrUntrustedHost = errors.New("the host is not one that the token may go to")
	ErrUnencrypted   = errors.New("the repository's address is an http:// URL")
	ErrNoAPI         = errors.New("the host has no API that fluxstrap knows")
)

// AuthMethod is how fluxstrap itself signs in to the Git host, in the words that messages use. Empty is no way.
type AuthMethod string

// The ways to sign in.
const (
	WithToken       AuthMethod = "the token"
	WithApp         AuthMethod = "the App"
	WithSuppliedKey AuthMethod = "the key from --private-key-file"
	WithAgentKey    AuthMethod = "your SSH key"
	WithClusterKey  AuthMethod = "the cluster's key"
)

// Repository is what the Git host says about the target.
type Repository struct {
	AuthMethod AuthMethod
	Token      forge.Token
	// App is set if fluxstrap acts as one. Installation is then nil only beside an error.
	App          *forge.App
	Installation *Installation
	ClusterToken ClusterToken

	Info Observed[forge.Repository]
	// Head is never nil: beside an error it is empty.
	Head Observed[*gitrepo.Snapshot]
	// Missing says that the repository is to be created.
	Missing bool
	// PushErr is nil if the host allows a push.
	PushErr error
	Rules   Observed[[]forge.Rule]
	// RequestRules apply to a new branch with a name like that of a pull request's branch.
	RequestRules []forge.Rule

	Keys         Observed[[]forge.Key]
	KeysDisabled bool
	// DeployTokens is empty for a provider that has none.
	DeployTokens Observed[[]forge.DeployToken]
	// PublishedHostKeys are from the host's /meta.
	PublishedHostKeys []string
	// Former is nil unless the cluster syncs from another repository on the same host.
	Former *FormerRepository
	// Teams has the present permission of each team that the config lists.
	Teams map[string]Observed[string]
}

// FormerRepository is what the cluster has in the repository that it leaves, as far as the user may see it.
type FormerRepository struct {
	config.Repo
	Keys         []forge.Key
	DeployTokens []forge.DeployToken
	Hooks        Observed[[]forge.Hook]
}

// Installation is a GitHub App's access to the repository.
type Installation struct {
	ID          int64
	Permissions forge.Permissions
	APIURL      string
}

// ClusterToken is the token that was given for the cluster alone, and what it may do.
type ClusterToken struct {
	forge.Token
	Read    error
	Pushes  bool
	Expires time.Time
}
