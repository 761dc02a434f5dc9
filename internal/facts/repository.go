package facts

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// Why a repository was not asked at all.
var (
	ErrNoRepository  = errors.New("no repository is named")
	ErrUntrustedHost = errors.New("the host is not one that the token may go to")
)

// Repository is what the forge and Git say of the target.
type Repository struct {
	Token forge.Token
	Info  Fact[forge.Repository]
	// Head is never nil: beside an error it is empty.
	Head Fact[*gitrepo.Snapshot]
	// Missing says that the repository is to be created.
	Missing bool
	// Push is the server's answer to whether the token may push.
	Push  error
	Rules Fact[[]forge.Rule]

	Keys         Fact[[]forge.Key]
	KeysDisabled bool
	// PublishedHostKeys are from the host's /meta.
	PublishedHostKeys []string
	// Teams holds the present permission of each team that the config names.
	Teams map[string]string
}

func (f *Facts) readRepository(ctx context.Context) (err error) {
	r, t := &f.Repo, &f.Target
	switch {
	case t.Repo.IsZero():
		r.unread(ErrNoRepository)
		return nil
	case t.Repo.Host != config.GitHubHost && t.Repo.Host != forge.TokenHost(f.Config):
		r.unread(ErrUntrustedHost)
		return nil
	}
	if r.Token, err = forge.FindToken(ctx, f.Config.TokenFile, t.Repo.Host); err != nil {
		return config.Errorf("%w", err)
	}

	// This goes first and alone: several requests with a bad token lock its user out.
	f.dial()
	if r.Info = fact(f.Forge.Repository(ctx)); r.Info.Err != nil {
		r.unread(r.Info.Err)
		if r.Missing = f.Config.CreateRepo && r.Token.Value != "" && errors.Is(r.Info.Err, forge.ErrNotFound); r.Missing {
			t.Branch = cmp.Or(t.Branch, "main")
			r.Head, r.Push, r.Keys.Err, r.Rules.Err = fact(f.Git.Empty(t.Branch), nil), nil, nil, nil
			r.PublishedHostKeys, _ = f.Forge.HostKeys(ctx)
			r.KeysDisabled = f.Forge.KeysDisabled(ctx)
		}
		return nil
	}
	f.followRenames(ctx)
	if f.Install.FromGit() && t.Is(f.Install.Source.Spec.URL) && (f.Install.Root != nil || f.Install.Source.Spec.Reference != nil) {
		t.Branch = cmp.Or(t.Branch, render.Branch(f.Install.Source))
	}
	t.Branch = cmp.Or(t.Branch, r.Info.Value.DefaultBranch)

	parallel(
		func() {
			head, err := f.Git.Fetch(ctx, t.Branch)
			r.Head = fact(cmp.Or(head, &gitrepo.Snapshot{}), err)
		},
		func() { r.Push = f.Git.CanPush(ctx) },
		func() { r.Rules = fact(f.Forge.Rules(ctx, t.Branch)) },
		func() { r.Keys = fact(f.Forge.Keys(ctx)) },
		func() { r.KeysDisabled = r.Info.Value.InOrg && f.Forge.KeysDisabled(ctx) },
		func() { r.PublishedHostKeys, _ = f.Forge.HostKeys(ctx) }, // there are other places to look
		func() {
			r.Teams = map[string]string{}
			for _, team := range f.Config.Teams {
				name, _, _ := strings.Cut(team, ":")
				r.Teams[name], _ = f.Forge.Permission(ctx, name) // unseen counts as none, and is granted again
			}
		},
	)
	return nil
}

func (r *Repository) unread(err error) {
	r.Info.Err, r.Head, r.Push, r.Rules.Err, r.Keys.Err = err, fact(&gitrepo.Snapshot{}, err), err, err, err
}

func (f *Facts) dial() {
	repo, token := f.Target.Repo, f.Repo.Token.Value
	f.Forge = forge.New(f.HTTP, repo, token)
	f.Git = gitrepo.Open(forge.GitHTTP(f.HTTP, repo.Host, token), repo.HTTPS(), f.Progress)
}

// followRenames moves the target to the repository's present name, and notes
// the names that still lead to it: the one given, and the one that the cluster follows.
func (f *Facts) followRenames(ctx context.Context) {
	t, info := &f.Target, f.Repo.Info.Value
	if !t.Repo.SameName(info.Repo) {
		t.formerNames, t.Repo = append(t.formerNames, t.Repo), info.Repo
		f.dial()
	}
	if !f.Install.FromGit() || t.Is(f.Install.Source.Spec.URL) {
		return
	}
	followed, err := config.ParseRepo(f.Install.Source.Spec.URL)
	if followed.Host = t.httpsHost(followed.Host); err != nil || followed.Host != t.Repo.Host {
		return
	}
	if other, err := forge.New(f.HTTP, followed, f.Repo.Token.Value).Repository(ctx); err == nil && other.ID == info.ID {
		t.formerNames = append(t.formerNames, followed)
	}
}
