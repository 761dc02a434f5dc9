package facts

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

// Why a repository was not asked.
var (
	ErrNoRepository  = errors.New("no repository is named")
	ErrUntrustedHost = errors.New("the host is not one that the token may go to")
	ErrNoAPI         = errors.New("the host has no API that fluxstrap knows")
)

// ClusterKey is Repository.As for a caller who has no other way in.
const ClusterKey = "the cluster's key"

// Repository is what the forge and Git say of the target.
type Repository struct {
	// As names the credential that it was read with, such as "the token"; empty for none.
	As    string
	Token forge.Token
	// App is set if the caller acts as one. Installation is then nil only beside an error.
	App          *forge.App
	Installation *forge.Installation
	ClusterToken ClusterToken

	Info Fact[forge.Repository]
	// Head is never nil: beside an error it is empty.
	Head Fact[*gitrepo.Snapshot]
	// Missing says that the repository is to be created.
	Missing bool
	// Push is the server's answer to whether the caller may push.
	Push  error
	Rules Fact[[]forge.Rule]

	Keys         Fact[[]forge.Key]
	KeysDisabled bool
	// PublishedHostKeys are from the host's /meta.
	PublishedHostKeys []string
	// Teams holds the present permission of each team that the config names.
	Teams map[string]string
}

func (f *Facts) readRepository(ctx context.Context) error {
	r, t := &f.Repo, &f.Target
	switch {
	case t.Repo.IsZero():
		r.unread(ErrNoRepository)
		return nil
	case t.Repo.OverSSH():
		return f.readPlain(ctx)
	case !forge.Trusted(f.Config, t.Repo.Host):
		r.unread(ErrUntrustedHost)
		return nil
	}
	if err := f.signIn(ctx); err != nil {
		return config.Errorf("%w", err)
	} else if r.Info.Err != nil {
		r.unread(r.Info.Err)
		return nil
	}
	if f.dial(); f.Forge == nil {
		return f.readPlain(ctx)
	}

	// This goes first and alone: several requests with a bad token lock its user out.
	if r.Info = fact(f.Forge.Repository(ctx)); r.Info.Err != nil {
		r.unread(r.Info.Err)
		if r.Missing = f.Config.CreateRepo && r.As != "" && errors.Is(r.Info.Err, forge.ErrNotFound); r.Missing {
			t.Branch = cmp.Or(t.Branch, "main")
			r.Head, r.Push, r.Keys.Err, r.Rules.Err = fact(f.Git.Empty(t.Branch), nil), nil, nil, nil
			r.PublishedHostKeys, _ = f.Forge.HostKeys(ctx)
			r.KeysDisabled = f.Forge.KeysDisabled(ctx)
		}
		return nil
	}
	f.followRenames(ctx)
	t.followBranch(&f.Install)
	t.Branch, t.sshUser = cmp.Or(t.Branch, r.Info.Value.DefaultBranch), r.Info.Value.SSHUser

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
		func() { f.tryClusterToken(ctx) },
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

// signIn finds the caller's credentials. An App's key beats a token, which a CI job has whether it wants one or not.
// Its error is for what was given badly; the host's answer goes to Info.
func (f *Facts) signIn(ctx context.Context) (err error) {
	r := &f.Repo
	if r.ClusterToken.Token, err = forge.ClusterToken(f.Config); err != nil {
		return err
	}
	if r.App, err = forge.FindApp(f.Config); err != nil {
		return err
	}
	if r.App == nil {
		if r.Token, err = forge.FindToken(ctx, f.Config, f.Target.Repo.Host); r.Token.Value != "" {
			r.As = "the token"
		}
		return err
	}
	r.As = "the App"
	if r.Installation, r.Info.Err = r.App.Install(ctx, f.HTTP, f.Target.Repo); errors.Is(r.Info.Err, forge.ErrBadAppKey) {
		return r.Info.Err
	}
	return nil
}

func (r *Repository) credentials() forge.Credentials {
	if r.Installation != nil {
		return r.Installation.Token
	}
	return forge.Fixed(r.Token.Value)
}

func (f *Facts) dial() {
	f.Forge, f.Git = f.api(f.Target.Repo, f.Repo.credentials()), f.git(f.Config.Username, f.Repo.credentials())
}

// api returns nil for a host that has none.
func (f *Facts) api(repo config.Repo, as forge.Credentials) forge.Forge {
	switch {
	case f.Config.Provider.IsGitHub():
		return forge.NewGitHub(f.HTTP, repo, as)
	case f.Config.Provider == config.AnyGit:
		return nil
	}
	return forge.NewGitea(f.HTTP, repo, as)
}

func (f *Facts) git(user string, as forge.Credentials) *gitrepo.Remote {
	repo := f.Target.Repo
	return gitrepo.Open(forge.GitHTTP(f.HTTP, repo.Host, user, as), repo.HTTPS(), f.Progress)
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
	if other, err := f.api(followed, f.Repo.credentials()).Repository(ctx); err == nil && other.ID == info.ID {
		t.formerNames = append(t.formerNames, followed)
	}
}
