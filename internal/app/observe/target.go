package observe

import (
	"cmp"
	"context"

	"github.com/go-git/go-git/v5"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Origin returns the repository that the current folder is a clone of; zero for none.
func Origin(provider config.Provider) config.Repo {
	clone, err := git.PlainOpenWithOptions(".", &git.PlainOpenOptions{DetectDotGit: true, EnableDotGitCommonDir: true})
	if err != nil {
		return config.Repo{}
	}
	origin, err := clone.Remote(git.DefaultRemoteName)
	if err != nil || len(origin.Config().URLs) == 0 {
		return config.Repo{}
	}
	if repo := locate(provider, origin.Config().URLs[0]); repo.Host != "" {
		return repo
	}
	return config.Repo{}
}

func resolveTarget(r Request, install *state.Install) state.Target {
	cfg := r.Config
	t := state.Target{
		Repo: cfg.Source, Branch: cmp.Or(r.Branch, cfg.Branch), FirstBranch: r.FirstBranch, Path: cfg.Path,
		Provider: cfg.Provider, SSHHostname: cfg.SSHHostname,
		Hostname: cmp.Or(cfg.Hostname, forge.TokenHost(cfg), cfg.Provider.Spec().DefaultHost),
	}
	if t.Repo.IsZero() && install.FromGit() {
		t.Repo = locate(cfg.Provider, install.Source.Spec.URL)
	}
	if t.Repo.IsZero() && install.Source == nil {
		t.Repo, t.Guessed = r.Fallback, !r.Fallback.IsZero()
	}
	if _, err := cfg.Provider.Spec().Locate(t.Repo.BareName()); err != nil && cfg.Provider == "" && t.Repo.Host != "" {
		t.Hostname = cfg.Hostname // this path cannot be on GitHub, so --ssh-hostname is not an alias of GitHub's host
	}
	if !t.Repo.IsZero() && t.Repo.URL == "" {
		t.Repo.Host = t.HTTPSHost(t.Repo.Host)
	}
	if install.Root != nil {
		t.Path = cmp.Or(t.Path, render.Path(install.Root))
	}
	return t
}

// followBranch uses the branch that the cluster follows, if none is specified.
func (o *Observer) followBranch() {
	t, install := &o.State.Target, &o.State.Install
	if !install.FromGit() || !t.Is(install.Source.Spec.URL) {
		return
	}
	if install.Root != nil || install.Source.Spec.Reference != nil {
		t.Branch = cmp.Or(t.Branch, render.Branch(install.Source))
	}
}

// followRenames moves the target to the repository's present name, and notes
// the names that still lead to it: the one given, and the one that the cluster follows.
func (o *Observer) followRenames(ctx context.Context) {
	t, install, info := &o.State.Target, &o.State.Install, o.State.Repo.Info.Value
	if !t.Repo.SameName(info.Repo) {
		t.RenamedFrom, t.FormerNames, t.Repo = t.Repo, append(t.FormerNames, t.Repo), info.Repo
		o.dial()
	}
	if !install.FromGit() || t.Is(install.Source.Spec.URL) {
		return
	}
	followed, err := t.Provider.Locate(install.Source.Spec.URL)
	followed.Host = t.HTTPSHost(followed.Host)
	if err != nil || followed.Host != t.Repo.Host {
		return
	}
	api := o.api(followed, o.login())
	switch other, err := api.Repository(ctx); {
	case err != nil:
	case other.ID == info.ID:
		t.FormerNames = append(t.FormerNames, followed)
	default:
		o.State.Repo.Former, o.Clients.FormerForge = readFormer(ctx, followed, api), api
	}
}

// readFormer leaves empty what the user may not list. The plan then says what stays in that repository.
func readFormer(ctx context.Context, repo config.Repo, api forge.API) *state.FormerRepository {
	former := &state.FormerRepository{Repo: repo, Hooks: state.Of[[]forge.Hook](nil, state.ErrNoAPI)}
	if api.DeployKeys != nil {
		former.Keys, _ = api.Keys(ctx)
	}
	if api.DeployTokens != nil {
		former.DeployTokens, _ = api.Tokens(ctx)
	}
	if api.Webhooks != nil {
		former.Hooks = state.Of(api.Hooks(ctx))
	}
	return former
}
