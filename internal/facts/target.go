package facts

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// Target is the repository, branch and path that the run is about. What nothing names stays empty.
type Target struct {
	Repo         config.Repo
	Branch, Path string
	// Guessed says that Repo is only the current folder's origin.
	Guessed bool

	cfg *config.Config
	// formerNames are other names under which GitHub serves Repo, after a rename.
	formerNames []config.Repo
	sshUser     string
}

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
	if repo, _ := provider.Locate(origin.Config().URLs[0]); repo.Host != "" {
		return repo
	}
	return config.Repo{}
}

func resolve(cfg *config.Config, install *Install, fallback config.Repo) Target {
	t := Target{Repo: cfg.Source, Branch: cfg.Branch, Path: cfg.Path, cfg: cfg}
	if t.Repo.IsZero() && install.FromGit() {
		t.Repo, _ = cfg.Provider.Locate(install.Source.Spec.URL)
	}
	if t.Repo.IsZero() && install.Source == nil {
		t.Repo, t.Guessed = fallback, !fallback.IsZero()
	}
	if !t.Repo.IsZero() && t.Repo.URL == "" {
		t.Repo.Host = t.httpsHost(t.Repo.Host)
	}
	if install.Root != nil {
		t.Path = cmp.Or(t.Path, render.Path(install.Root))
	}
	return t
}

// followBranch takes the branch that the cluster follows, if none is named.
func (t *Target) followBranch(install *Install) {
	if install.FromGit() && t.Is(install.Source.Spec.URL) && (install.Root != nil || install.Source.Spec.Reference != nil) {
		t.Branch = cmp.Or(t.Branch, render.Branch(install.Source))
	}
}

// SameBranch reports whether two targets take their commits on one branch of one repository.
func (t *Target) SameBranch(other Target) bool {
	return t.Repo.Host == other.Repo.Host && t.Repo.SameName(other.Repo) && t.Branch == other.Branch
}

// httpsHost returns the host that has the API, given the one in a URL, which may be the SSH host.
func (t *Target) httpsHost(inURL string) string {
	named := cmp.Or(t.cfg.Hostname, forge.TokenHost(t.cfg), t.Repo.Host)
	if t.Repo.URL != "" {
		named, inURL = t.Repo.Host, config.HostOnly(inURL)
	}
	for _, alias := range []string{named, t.cfg.SSHHostname} {
		if inURL == "" || inURL == alias || inURL == config.HostOnly(alias) {
			return named
		}
	}
	return inURL
}

// Is reports whether a Git URL, over HTTPS or SSH, leads to the target's repository.
func (t *Target) Is(gitURL string) bool {
	repo, err := t.cfg.Provider.Locate(gitURL)
	if err != nil || t.httpsHost(repo.Host) != t.Repo.Host {
		return false
	}
	for _, name := range t.formerNames {
		if repo.SameName(name) {
			return true
		}
	}
	return repo.SameName(t.Repo)
}

// URL returns the address for the cluster to fetch from. It keeps the present
// one, in its own spelling, if that leads to the repository in the way asked for.
func (t *Target) URL(auth config.Auth, present string) string {
	u, err := url.Parse(present)
	keep := err == nil && t.Is(present) && (u.Scheme == "ssh") == (auth == config.DeployKey)
	switch {
	case t.Repo.URL != "" && t.Repo.OverSSH() == (auth == config.DeployKey) && (!keep || u.Host != t.Repo.Host):
		return t.Repo.URL
	case keep && (u.Scheme != "ssh" || t.cfg.SSHHostname == "" || strings.TrimSuffix(u.Host, ":22") == strings.TrimSuffix(t.cfg.SSHHostname, ":22")):
		return present
	case auth == config.DeployKey && t.cfg.Provider.IsGitHub():
		return t.Repo.SSH("", cmp.Or(t.cfg.SSHHostname, t.Repo.Host)) // with the HTTPS port, as the flux CLI has it
	case auth == config.DeployKey:
		return t.Repo.SSH(t.sshUser, cmp.Or(t.cfg.SSHHostname, config.HostOnly(t.Repo.Host)))
	}
	return t.Repo.HTTPS()
}
