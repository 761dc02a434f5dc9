package state

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Target is the repository, branch and path that the run is about. What nothing specifies stays empty.
type Target struct {
	Repo         config.Repo
	Branch, Path string
	// Guessed says that Repo is only the current folder's origin.
	Guessed bool
	// FirstBranch is set if the run started on another branch, where a patch makes the source follow Branch.
	FirstBranch string
	// RenamedFrom is the name that was given, if the Git host redirects it to Repo.
	RenamedFrom config.Repo
	// FormerNames are the names, given or followed by the cluster, that the Git host redirects to Repo.
	FormerNames []config.Repo

	Provider config.Provider
	// Hostname and SSHHostname are those that the user specified, if any.
	Hostname, SSHHostname string
	SSHUser, SSHPort      string
}

// SameBranch reports whether two targets take their commits on one branch of one repository.
func (t *Target) SameBranch(other Target) bool {
	return t.Repo.Host == other.Repo.Host && t.Repo.SameName(other.Repo) && t.Branch == other.Branch
}

// HTTPSHost returns the host that has the API, given the one in a URL, which may be the SSH host.
func (t *Target) HTTPSHost(inURL string) string {
	named := cmp.Or(t.Hostname, t.Repo.Host)
	if t.Repo.URL != "" {
		named, inURL = t.Repo.Host, config.HostOnly(inURL)
	}
	for _, alias := range []string{named, t.SSHHostname} {
		if inURL == "" || inURL == alias || inURL == config.HostOnly(alias) {
			return named
		}
	}
	return inURL
}

// Is reports whether a Git URL, over HTTPS or SSH, leads to the target's repository.
func (t *Target) Is(gitURL string) bool {
	repo, err := t.Provider.Locate(gitURL)
	if err != nil || t.HTTPSHost(repo.Host) != t.Repo.Host {
		return false
	}
	for _, name := range t.FormerNames {
		if repo.SameName(name) {
			return true
		}
	}
	return repo.SameName(t.Repo)
}

// URL returns the address for the cluster to fetch from. It keeps the present
// one, in its own spelling, if that leads to the repository in the way asked for.
func (t *Target) URL(auth config.Auth, present string) string {
	overSSH := auth == config.DeployKey
	u, err := url.Parse(present)
	keep := err == nil && t.Is(present) && (u.Scheme == "ssh") == overSSH
	if t.Repo.URL != "" && t.Repo.OverSSH() == overSSH && (!keep || !strings.HasPrefix(t.Repo.URL, u.Scheme+":") ||
		u.Host != t.Repo.Host) {
		return t.Repo.URL
	}
	if keep && overSSH && t.SSHHostname != "" {
		keep = strings.TrimSuffix(u.Host, ":22") == strings.TrimSuffix(t.SSHHostname, ":22")
	}
	switch {
	case keep:
		return present
	case overSSH && t.Provider.Spec().SSHUsesHTTPSPort:
		return t.Repo.SSH("", cmp.Or(t.SSHHostname, t.Repo.Host))
	case overSSH && t.SSHHostname == "" && t.SSHPort != "":
		return t.Repo.SSH(t.SSHUser, config.HostOnly(t.Repo.Host)+":"+t.SSHPort)
	case overSSH:
		return t.Repo.SSH(t.SSHUser, cmp.Or(t.SSHHostname, config.HostOnly(t.Repo.Host)))
	}
	return t.Repo.HTTPS()
}
