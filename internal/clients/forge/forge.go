// Package forge defines what fluxstrap asks of a Git host's API, and has the parts that all clients share.
// Each provider's client is a package below this one.
package forge

import (
	"context"
	"errors"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// API is the API of one repository. A part is nil if the provider lacks that capability.
type API struct {
	Settings
	DeployKeys
	DeployTokens
	Webhooks
	Statuses
	PullRequests
	BranchRules
}

// Settings is the repository itself, and who may do what in it.
type Settings interface {
	Repository(ctx context.Context) (Repository, error)
	Create(ctx context.Context, personal bool, visibility config.Visibility) error
	SetVisibility(ctx context.Context, visibility config.Visibility) error
	Permission(ctx context.Context, team string) (string, error)
	Grant(ctx context.Context, grant Grant) error
}

// BranchRules are the rules that may reject a push.
type BranchRules interface {
	Rules(ctx context.Context, branch string, author Author) ([]Rule, error)
}

// DeployKeys give the cluster access over SSH.
type DeployKeys interface {
	HostKeys(ctx context.Context) ([]string, error)
	Keys(ctx context.Context) ([]Key, error)
	KeysDisabled(ctx context.Context) bool
	AddKey(ctx context.Context, key Key) (Key, error)
	DeleteKey(ctx context.Context, key Key) error
}

// DeployTokens give the cluster read access over HTTPS.
type DeployTokens interface {
	Tokens(ctx context.Context) ([]DeployToken, error)
	AddToken(ctx context.Context, name string) (DeployToken, error)
	DeleteToken(ctx context.Context, token DeployToken) error
}

// Webhooks announce pushes.
type Webhooks interface {
	Hooks(ctx context.Context) ([]Hook, error)
	AddHook(ctx context.Context, hook Hook) error
	DeleteHook(ctx context.Context, hook Hook) error
}

// Statuses are the results that others report on a commit.
type Statuses interface {
	// StatusNames returns the name of each status that a commit has.
	StatusNames(ctx context.Context, commit string) ([]string, error)
}

// PullRequests propose changes to a protected branch.
type PullRequests interface {
	// FindPullRequest returns the open one from this repository's own branch, never a fork's; nil if there is none.
	FindPullRequest(ctx context.Context, head, base string) (*PullRequest, error)
	PullRequest(ctx context.Context, number int) (PullRequest, error)
	// Propose sets the title and body of the request with that Number. With none it opens
	// one from Head to Base, or updates the one that is already open.
	Propose(ctx context.Context, request PullRequest) (PullRequest, error)
}

// Repository is what the host says of a repository, and of the token that asked.
type Repository struct {
	ID int64
	// Repo is the present name, which after a rename is not the one asked for.
	Repo          config.Repo
	DefaultBranch string
	Visibility    config.Visibility
	Archived      bool
	InOrg         bool
	// SSHUser and SSHPort are set by a host on which they are the choice of the administrator.
	SSHUser, SSHPort string
	// Expires is when the token expires; zero for never.
	Expires time.Time
	// ShortLivedToken says that the token expires within hours. ReadOnlyToken says that it cannot write through the API.
	ShortLivedToken, ReadOnlyToken bool
}

// Grant is a team's access to the repository.
type Grant struct{ Team, Permission string }

// AcceptIfCreated takes the result of a request to create the repository. If the name is taken by a repository with
// the same visibility, an earlier try succeeded and its answer was lost. That is no error.
func AcceptIfCreated(ctx context.Context, f Settings, visibility config.Visibility, err error) error {
	if errors.Is(err, ErrExists) {
		if r, unread := f.Repository(ctx); unread == nil && r.Visibility == visibility {
			return nil
		}
	}
	return err
}

// NotTheUser refuses to create a personal repository for another user than the token's.
func NotTheUser(owner string) error {
	message := "the token is not " + owner + "'s, so it cannot create that user's repository"
	return &Error{Message: message, Kind: ErrForbidden}
}
