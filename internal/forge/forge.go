// Package forge speaks to the API of GitHub, Gitea or Forgejo about one repository.
package forge

import (
	"context"
	"errors"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Forge is a repository on a host whose API we speak.
type Forge interface {
	Settings
	DeployKeys
	Webhooks
	PullRequests
}

// Settings is the repository itself, and who may do what in it.
type Settings interface {
	Repository(ctx context.Context) (Repository, error)
	Create(ctx context.Context, personal, private bool) error
	SetPrivate(ctx context.Context, private bool) error
	Permission(ctx context.Context, team string) (string, error)
	Grant(ctx context.Context, grant Grant) error
	Rules(ctx context.Context, branch string) ([]Rule, error)
}

// DeployKeys is what SSH access takes.
type DeployKeys interface {
	HostKeys(ctx context.Context) ([]string, error)
	Keys(ctx context.Context) ([]Key, error)
	KeysDisabled(ctx context.Context) bool
	AddKey(ctx context.Context, key Key) (Key, error)
	DeleteKey(ctx context.Context, key Key) error
}

// Webhooks announce pushes.
type Webhooks interface {
	Hooks(ctx context.Context) ([]Hook, error)
	AddHook(ctx context.Context, hook Hook) error
	DeleteHook(ctx context.Context, hook Hook) error
}

// PullRequests are the way onto a protected branch.
type PullRequests interface {
	// FindPullRequest returns the open one from this repository's own branch, never a fork's; nil if there is none.
	FindPullRequest(ctx context.Context, head, base string) (*PullRequest, error)
	PullRequest(ctx context.Context, number int) (PullRequest, error)
	// Propose sets the title and body of the request with that Number. With none it opens
	// one from Head to Base, or takes over the one that is open already.
	Propose(ctx context.Context, request PullRequest) (PullRequest, error)
}

// Repository is what the host says of a repository, and of the token that asked.
type Repository struct {
	ID int64
	// Repo is the present name, which after a rename is not the one asked for.
	Repo          config.Repo
	DefaultBranch string
	Private       bool
	Archived      bool
	InOrg         bool
	// SSHUser and SSHPort are set by a host on which they are the choice of the administrator.
	SSHUser, SSHPort string
	// Expires is when the token does; zero for never.
	Expires time.Time
}

// Grant is a team's access to the repository.
type Grant struct{ Team, Permission string }

// created settles the answer to a request to create the repository. The name is
// taken by the very one that was asked for, if an earlier try landed and its answer was lost.
func created(ctx context.Context, f Settings, private bool, err error) error {
	if errors.Is(err, errExists) {
		if r, unread := f.Repository(ctx); unread == nil && r.Private == private {
			return nil
		}
	}
	return err
}

func notTheUser(owner string) error {
	return &Error{Message: "the token is not " + owner + "'s, so it cannot create that user's repository", kind: ErrForbidden}
}
