package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func (o *Observer) readRepository(ctx context.Context) error {
	r, t := &o.State.Repo, &o.State.Target
	switch {
	case t.Repo.IsZero():
		o.repositoryUnread(state.ErrNoRepository)
		return nil
	case t.Repo.OverSSH():
		o.readPlainGit(ctx)
		return nil
	case !forge.Trusted(o.cfg, t.Repo.Host):
		o.repositoryUnread(state.ErrUntrustedHost)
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
	if r.HasAPI {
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
		r.PublishedHostKeys, _ = o.Clients.Forge.HostKeys(ctx)
		r.KeysDisabled = o.Clients.Forge.KeysDisabled(ctx)
		return
	}
	if r.Info.Err != nil {
		o.repositoryUnread(r.Info.Err)
		return
	}
	o.followRenames(ctx)
	o.followBranch()
	t.Branch = cmp.Or(t.Branch, r.Info.Value.DefaultBranch)
	t.SSHUser, t.SSHPort = r.Info.Value.SSHUser, r.Info.Value.SSHPort

	git, api := o.Clients.Git, o.Clients.Forge
	parallel(
		func() {
			head, err := git.Fetch(ctx, t.Branch)
			r.Head = state.Of(cmp.Or(head, &gitrepo.Snapshot{}), err)
		},
		func() { r.PushErr = git.CanPush(ctx) },
		func() { r.Rules = state.Of(o.rules(ctx, t.Branch)) },
		func() {
			if o.cfg.PullRequest { // if they cannot be read, the push reports them
				r.RequestRules, _ = o.rules(ctx, sampleRequestBranch)
			}
		},
		func() { r.Keys = state.Of(api.Keys(ctx)) },
		func() { r.KeysDisabled = r.Info.Value.InOrg && api.KeysDisabled(ctx) },
		func() { r.PublishedHostKeys, _ = api.HostKeys(ctx) }, // known_hosts is next, and then a scan with a warning
		func() { o.tryClusterToken(ctx) },
		func() {
			r.Teams = map[string]state.Observed[string]{}
			for _, team := range o.cfg.Teams {
				name, _, _ := strings.Cut(team, ":")
				r.Teams[name] = state.Of(api.Permission(ctx, name))
			}
		},
	)
	r.KeysDisabled = r.KeysDisabled || slices.ContainsFunc(r.Keys.Value, forge.Key.Disabled)
}

// sampleRequestBranch stands for the branch of a pull request, whose exact name is known only after planning.
const sampleRequestBranch = "fluxstrap-flux-system-000000"

func (o *Observer) rules(ctx context.Context, branch string) ([]forge.Rule, error) {
	rules, err := o.Clients.Forge.Rules(ctx, branch)
	if o.cfg.Provider.IsGitHub() {
		rules = forge.ForEmail(rules, o.State.Author.Email())
	}
	return rules, err
}

func (o *Observer) repositoryUnread(err error) {
	r := &o.State.Repo
	r.Head = state.Of(&gitrepo.Snapshot{}, err)
	r.Info.Err, r.PushErr, r.Rules.Err, r.Keys.Err = err, err, err, err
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
	o.installation, r.Info.Err = r.App.Install(ctx, o.HTTP, repo)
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
	// A server may check the name, so the token is used under the one that the cluster would get with it.
	user := o.cfg.Username
	if user == "" && o.cfg.Provider == config.AnyGit && !o.State.Repo.Token.OfInstallation() {
		user = state.DefaultUsername
	}
	o.Clients.Git = o.git(user, o.login())
	o.Clients.Forge = o.api(o.State.Target.Repo, o.login())
	o.State.Repo.HasAPI = o.Clients.Forge != nil
}

// api returns nil for a host that has none.
func (o *Observer) api(repo config.Repo, as forge.Credentials) forge.Forge {
	switch {
	case o.cfg.Provider.IsGitHub():
		return forge.NewGitHub(o.HTTP, repo, as)
	case o.cfg.Provider == config.AnyGit:
		return nil
	}
	return forge.NewGitea(o.HTTP, repo, as)
}

func (o *Observer) git(user string, as forge.Credentials) *gitrepo.Remote {
	repo := o.State.Target.Repo
	client := forge.GitHTTP(o.HTTP, repo.Host, user, as)
	return gitrepo.Open(client, repo.HTTPS(), o.Clients.HostRetry, o.Clients.Progress)
}
