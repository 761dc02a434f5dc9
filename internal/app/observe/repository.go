package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/connect"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func (o *Observer) readRepository(ctx context.Context) error {
	r, t := &o.State.Repo, &o.State.Target
	if err := o.unreadable(); err != nil {
		o.repositoryUnread(err)
		return nil
	}
	if t.Repo.OverSSH() {
		o.readPlainGit(ctx)
		return nil
	}
	if err := o.signIn(ctx); err != nil {
		return config.Errorf("%w", err)
	}
	if r.Info.Err != nil {
		o.repositoryUnread(r.Info.Err)
		return nil
	}
	o.dial()
	if t.Provider.Has(config.Repositories) {
		o.readWithAPI(ctx)
	} else {
		o.readPlainGit(ctx)
	}
	return nil
}

func (o *Observer) readWithAPI(ctx context.Context) {
	r, t := &o.State.Repo, &o.State.Target
	// This request goes first and alone: several requests with a bad token lock its user out.
	r.Info = state.Of(o.Clients.Forge.Repository(ctx))
	r.Missing = o.cfg.CreateRepo && r.AuthMethod != "" && errors.Is(r.Info.Err, forge.ErrNotFound)
	if r.Missing {
		t.Branch = cmp.Or(t.Branch, "main")
		r.Head.Value = o.Clients.Git.Empty(t.Branch)
		o.readKeys(ctx)
		return
	}
	if r.Info.Err != nil {
		o.repositoryUnread(r.Info.Err)
		return
	}
	o.followRenames(ctx)
	o.followBranch()
	t.Branch = cmp.Or(t.Branch, r.Info.Value.DefaultBranch, "main") // an empty GitLab project may have none
	t.SSHUser, t.SSHPort = r.Info.Value.SSHUser, r.Info.Value.SSHPort

	git, api := o.Clients.Git, o.Clients.Forge
	parallel(
		func() {
			head, err := git.Fetch(ctx, t.Branch)
			r.Head = state.Of(cmp.Or(head, &gitrepo.Snapshot{}), err)
		},
		func() { r.PushErr = git.CanPush(ctx) },
		func() { o.readRules(ctx) },
		func() { o.readKeys(ctx) },
		func() {
			if api.DeployTokens != nil {
				r.DeployTokens = state.Of(api.Tokens(ctx))
			}
		},
		func() { o.tryClusterToken(ctx) },
		func() {
			r.Teams = map[string]state.Observed[string]{}
			for _, team := range o.cfg.Teams {
				name, _, _ := strings.Cut(team, ":")
				r.Teams[name] = state.Of(api.Permission(ctx, name))
			}
		},
	)
}

func (o *Observer) readKeys(ctx context.Context) {
	r, api := &o.State.Repo, o.Clients.Forge.DeployKeys
	if api == nil {
		r.Keys.Err = state.ErrNoAPI
		return
	}
	parallel(
		func() {
			if !r.Missing {
				r.Keys = state.Of(api.Keys(ctx))
			}
		},
		func() { r.KeysDisabled = (r.Missing || r.Info.Value.InOrg) && api.KeysDisabled(ctx) },
		func() { r.PublishedHostKeys, _ = api.HostKeys(ctx) }, // without them, known_hosts or a scan is used
	)
	r.KeysDisabled = r.KeysDisabled || slices.ContainsFunc(r.Keys.Value, forge.Key.Disabled)
}

// sampleRequestBranch stands for the branch of a pull request, whose exact name is known only after planning.
const sampleRequestBranch = "fluxstrap-flux-system-000000"

func (o *Observer) readRules(ctx context.Context) {
	s, api := o.State, o.Clients.Forge.BranchRules
	if api == nil {
		return
	}
	author := forge.Author{Name: s.Author.Name(), Email: s.Author.Email()}
	parallel(
		func() { s.Repo.Rules = state.Of(api.Rules(ctx, s.Target.Branch, author)) },
		func() {
			if o.cfg.PullRequest { // if they cannot be read, the push reports them
				s.Repo.RequestRules, _ = api.Rules(ctx, sampleRequestBranch, author)
			}
		},
	)
}

func (o *Observer) repositoryUnread(err error) {
	r := &o.State.Repo
	r.Head = state.Of(&gitrepo.Snapshot{}, err)
	r.Info.Err, r.PushErr, r.Rules.Err, r.Keys.Err = err, err, err, err
	r.DeployTokens.Err = err
}

// signIn finds the user's credentials. An App's key takes precedence over a token, which every CI job has.
// It returns an error for what was given badly. The host's answer goes to Info.
func (o *Observer) signIn(ctx context.Context) (err error) {
	r, repo := &o.State.Repo, o.State.Target.Repo
	r.ClusterToken.Token, err = forge.ClusterToken(o.cfg)
	if err != nil {
		return err
	}
	r.App, err = forge.FindApp(o.cfg)
	if err != nil {
		return err
	}
	if r.App == nil {
		r.Token, err = forge.FindToken(ctx, o.cfg, repo.Host)
		if r.Token.Value != "" {
			r.AuthMethod = state.WithToken
		}
		return err
	}
	r.AuthMethod = state.WithApp
	o.installation, r.Info.Err = github.FindInstallation(ctx, o.HTTP, *r.App, repo)
	if errors.Is(r.Info.Err, forge.ErrBadAppKey) {
		return r.Info.Err
	}
	if i := o.installation; i != nil {
		r.Installation = &state.Installation{ID: i.ID, Permissions: i.Permissions, APIURL: i.APIURL}
	}
	return nil
}

func (o *Observer) login() forge.Credentials {
	if o.installation != nil {
		return o.installation.Token
	}
	return forge.Fixed(o.State.Repo.Token.Value)
}

func (o *Observer) dial() {
	user := cmp.Or(o.cfg.Username, o.cfg.Provider.Spec().GitUser)
	if o.cfg.Username == "" && o.State.Repo.Token.OfInstallation() { // GitHub may be used as a plain Git server
		user = config.GitHub.Spec().GitUser
	}
	if o.cfg.WithBearerToken {
		user = ""
	}
	o.Clients.Git, o.Clients.GitAs = o.git(user, o.login()), o.git
	o.Clients.Forge = o.api(o.State.Target.Repo, o.login())
}

func (o *Observer) api(repo config.Repo, as forge.Credentials) forge.API {
	return connect.To(o.cfg.Provider, o.HTTP, repo, as)
}

// git returns the repository over HTTPS. With an empty user name, the token is sent as a bearer token.
func (o *Observer) git(user string, as forge.Credentials) *gitrepo.Remote {
	repo := o.State.Target.Repo
	client := forge.GitHTTP(o.HTTP, repo.Origin(), user, as)
	return gitrepo.Open(client, repo.HTTPS(), o.Clients.HostRetry, o.Clients.Progress)
}
