package githost

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"code.gitea.io/sdk/gitea"
	"github.com/go-git/go-git/v5/plumbing"
)

// RepoOptions describe a new repository. The zero value is Org/fleet: private, empty, with the default branch main.
type RepoOptions struct {
	Name string
	// Personal makes User the owner instead of Org.
	Personal      bool
	Public        bool
	DefaultBranch string
	Description   string
	// Files are the first commit's content by path. With none, there is no commit.
	Files map[string]string
}

// Repo is a repository. It stays valid after a rename.
type Repo struct {
	host *Host
	id   int64

	// announced holds the branches as Gitea knows them.
	// Once anything has needed that, the repository is followed: each push is announced.
	announcing sync.Mutex
	announced  map[string]plumbing.Hash
	followed   atomic.Bool

	// The host's mu guards these.
	state       repoState
	formerNames []string
	protections map[string]Protection
	teams       map[string]string
	keyTokens   map[int64]string
	hooks       []Hook
	statuses    []Status
}

// repoState mirrors Gitea's settings of a repository, which change only through this package.
type repoState struct {
	id                       int64
	owner, name, description string
	private, archived        bool
}

func stateOf(repo *gitea.Repository) repoState {
	return repoState{id: repo.ID, owner: repo.Owner.UserName, name: repo.Name, description: repo.Description, private: repo.Private, archived: repo.Archived}
}

// CreateRepo makes a repository.
func (h *Host) CreateRepo(ctx context.Context, options RepoOptions) (*Repo, error) {
	owner := h.Org
	if options.Personal {
		owner = h.User
	}
	branch := cmp.Or(options.DefaultBranch, "main")
	repo, err := h.addRepo(ctx, owner, gitea.CreateRepoOption{
		Name: cmp.Or(options.Name, "fleet"), Description: options.Description, Private: !options.Public,
		DefaultBranch: branch,
	})
	if err != nil {
		return nil, err
	}
	if len(options.Files) > 0 {
		if _, err := repo.Commit(ctx, branch, Change{Message: "Initial commit", Files: options.Files}); err != nil {
			return nil, err
		}
	}
	return repo, nil
}

func (h *Host) addRepo(ctx context.Context, owner string, options gitea.CreateRepoOption) (*Repo, error) {
	h.changes.Lock()
	defer h.changes.Unlock()
	if existing, moved := h.find(owner, options.Name); existing != nil && !moved {
		return nil, invalid("Repository creation failed.", "Repository", "name", "name already exists on this account")
	}
	if err := h.ensureOwner(ctx, owner); err != nil {
		return nil, err
	}
	var created *gitea.Repository
	err := h.gitea.call(ctx, "create "+owner+"/"+options.Name, func(api *gitea.Client) (err error) {
		created, _, err = api.CreateOrgRepo(owner, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	return h.adopt(created)
}

// ensureOwner is called with changes held. User is an organisation too in Gitea, where it never has to sign in.
func (h *Host) ensureOwner(ctx context.Context, owner string) error {
	if h.owners[owner] {
		return nil
	}
	return h.gitea.call(ctx, "create "+owner, func(api *gitea.Client) error {
		_, _, err := api.CreateOrg(gitea.CreateOrgOption{Name: owner})
		h.owners[owner] = err == nil
		return err
	})
}

// adopt makes a new repository of Gitea's one of this host's.
func (h *Host) adopt(created *gitea.Repository) (*Repo, error) {
	repo := &Repo{
		host: h, id: created.ID, state: stateOf(created),
		protections: map[string]Protection{}, teams: map[string]string{}, keyTokens: map[int64]string{},
	}
	if err := repo.trimHooks(); err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.repos = append(h.repos, repo)
	return repo, nil
}

// Repo returns a repository by its present or former name, or nil. It finds those made through the API too.
func (h *Host) Repo(owner, name string) *Repo {
	repo, _ := h.find(owner, name)
	return repo
}

func (h *Host) find(owner, name string) (repo *Repo, moved bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, candidate := range h.repos {
		switch {
		case !strings.EqualFold(candidate.state.owner, owner):
		case strings.EqualFold(candidate.state.name, name):
			return candidate, false
		case slices.Contains(candidate.formerNames, strings.ToLower(name)):
			repo = candidate
		}
	}
	return repo, repo != nil
}

func (h *Host) allRepos() []*Repo {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.repos)
}

func (r *Repo) snapshot() repoState {
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	return r.state
}

// Owner returns the owner's login.
func (r *Repo) Owner() string { return r.snapshot().owner }

// Name returns the present name.
func (r *Repo) Name() string { return r.snapshot().name }

// FullName returns owner/name.
func (r *Repo) FullName() string { return r.Owner() + "/" + r.Name() }

// Private reports whether the repository is private.
func (r *Repo) Private() bool { return r.snapshot().private }

// HTTPSURL returns the address for Git over HTTPS.
func (r *Repo) HTTPSURL() string { return r.host.URL() + "/" + r.FullName() + ".git" }

// SSHURL returns the address for Git over SSH, in the form that Flux takes.
func (r *Repo) SSHURL() string { return "ssh://git@" + r.host.SSHHostname + "/" + r.FullName() }

// dir is Gitea's bare repository.
func (r *Repo) dir() string {
	return filepath.Join(r.host.gitea.dir, "repositories", strings.ToLower(r.FullName())+".git")
}

// Rename renames the repository. The old name still leads to it.
func (r *Repo) Rename(ctx context.Context, name string) error {
	return r.edit(ctx, gitea.EditRepoOption{Name: &name})
}

// Archive makes the repository read-only.
func (r *Repo) Archive(ctx context.Context) error {
	return r.edit(ctx, gitea.EditRepoOption{Archived: new(true)})
}

func (r *Repo) edit(ctx context.Context, options gitea.EditRepoOption) error {
	return r.host.gitea.call(ctx, "edit "+r.FullName(), func(api *gitea.Client) error {
		edited, _, err := api.EditRepo(r.Owner(), r.Name(), options)
		if err == nil {
			r.mirror(edited)
		}
		return err
	})
}

func (r *Repo) mirror(edited *gitea.Repository) {
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	if edited.Name != r.state.name {
		r.formerNames = append(r.formerNames, strings.ToLower(r.state.name))
	}
	r.state = stateOf(edited)
}

// Protection is a way to protect a branch.
type Protection int

// The ways to protect a branch. GitHub's API shows each differently.
const (
	// Ruleset asks for pull requests by a ruleset, which the rules endpoint lists.
	Ruleset Protection = iota + 1
	// ClassicProtection asks for pull requests in the older way, which that endpoint leaves out.
	ClassicProtection
	// NoForcePush is a ruleset that makes the branch "protected" but lets a plain push through.
	NoForcePush
)

// Protect protects a branch, which need not exist yet. Gitea then refuses the pushes that it forbids.
func (r *Repo) Protect(ctx context.Context, branch string, protection Protection) error {
	return r.host.gitea.call(ctx, "protect "+branch, func(api *gitea.Client) error {
		rule := gitea.CreateBranchProtectionOption{RuleName: branch, EnablePush: protection == NoForcePush}
		if _, _, err := api.CreateBranchProtection(r.Owner(), r.Name(), rule); err != nil {
			return err
		}
		r.host.mu.Lock()
		defer r.host.mu.Unlock()
		r.protections[branch] = protection
		return nil
	})
}

func (r *Repo) protection(branch string) Protection {
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	return r.protections[branch]
}

// TeamPermission returns what a team was granted through the API, such as "maintain", or "".
func (r *Repo) TeamPermission(team string) string {
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	return r.teams[team]
}
