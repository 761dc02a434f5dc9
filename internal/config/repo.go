package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// GitHubHost is the host that a repository is on unless another is specified.
const GitHubHost = "github.com"

// Repo identifies a repository.
type Repo struct {
	// Host is the HTTPS host, with its port. It is empty for a bare owner/name.
	Host string
	// Owner may be several folders deep.
	Owner, Name string
	// URL is the address of a repository that ParseURL parsed. Its Owner may be empty.
	URL string
}

var (
	namePattern  = regexp.MustCompile(`^[A-Za-z0-9_.-]*[A-Za-z0-9_-][A-Za-z0-9_.-]*$`)
	clonePattern = regexp.MustCompile(`^(gh repo|git) clone +`)
	// scpPattern matches git@host:owner/name, but not host:8443/owner/name.
	scpPattern = regexp.MustCompile(`^((?:[^@/]+@)?[^@/:]+):(/?[^/]+/[^/]+/?)$`)
	// gitScheme matches the start of a URL that Git can clone from a server.
	gitScheme = regexp.MustCompile(`^(?i:https?|ssh|git|git\+ssh|ssh\+git)://`)
	// pagePattern matches what follows owner/name in the URL of a repository's page on GitHub, Gitea or Forgejo.
	pagePattern = regexp.MustCompile(`^(tree|blob|src|raw|blame|_?edit|find|search|commits?|compare|branches|tags|` +
		`releases|pulls?|issues|labels|milestones?|discussions|projects|wiki|actions|deployments|packages|security|` +
		`settings|rules|activity|pulse|graphs?|network|forks|stars|stargazers|watchers)(/|$)`)
)

// ParseRepo parses owner/name, or a URL as a browser, `git remote` or GitHub's Code button shows it.
func ParseRepo(text string) (Repo, error) {
	u, err := parseAddress(text)
	if err != nil {
		return Repo{}, err
	}
	// Only the URL of a web page may continue after owner/name. One that ends in .git is a URL for cloning.
	fullPath := strings.Trim(u.Path, "/")
	parts := strings.SplitN(fullPath, "/", 3)
	if len(parts) == 3 && fromBrowser(u) && pagePattern.MatchString(parts[2]) && path.Ext(fullPath) != ".git" {
		parts = parts[:2]
	}
	if len(parts) != 2 {
		return Repo{}, notARepository(u)
	}
	return newRepo(u, parts)
}

// ParseNestedRepo is ParseRepo for GitLab, where the owner is a user, or a group with any number of subgroups.
func ParseNestedRepo(text string) (Repo, error) {
	address := anySCPPattern.ReplaceAllString(withoutCloneCommand(text), "ssh://$1/$2")
	if strings.Count(address, "/") == 1 && !strings.Contains(address, ":") { // a name with a dot, and not a host
		address = "/" + address
	}
	u, err := parseAddress(address)
	if err != nil {
		return Repo{}, err
	}
	fullPath := u.Path + "/"
	if fromBrowser(u) { // the path of a project's page continues after /-/
		fullPath, _, _ = strings.Cut(fullPath, "/-/")
	}
	parts := strings.Split(strings.Trim(fullPath, "/"), "/")
	if len(parts) < 2 {
		return Repo{}, notARepository(u)
	}
	return newRepo(u, parts)
}

func withoutCloneCommand(text string) string {
	return clonePattern.ReplaceAllString(strings.TrimSpace(text), "")
}

// parseAddress turns any form of address into a URL. For a name with no host, the URL has only a path.
func parseAddress(text string) (*url.URL, error) {
	address := withoutCloneCommand(text)
	first, _, _ := strings.Cut(address, "/")
	switch scp := scpPattern.FindStringSubmatch(address); {
	case gitScheme.MatchString(address):
	case strings.Contains(address, "://"):
		return nil, errors.New("the URL of a Git repository starts with https://, http://, ssh:// or git://")
	case scp != nil:
		address = "ssh://" + scp[1] + "/" + strings.TrimPrefix(scp[2], "/")
	case strings.ContainsAny(first, ".:"):
		address = "https://" + address
	default:
		address = "/" + strings.TrimLeft(address, "/")
	}
	u, err := url.Parse(address)
	if err != nil || spillsLogin(u) || u.Scheme+u.Host != "" && !hostPattern.MatchString(strings.ToLower(u.Host)) {
		// The text may contain a password, so the error does not repeat it.
		return nil, errors.New("not owner/name or the URL of a repository")
	}
	if !fromBrowser(u) && strings.ContainsAny(address, "?#") {
		return nil, errors.New("only the URL of a web page can contain ? or #; remove that part")
	}
	return u, nil
}

func fromBrowser(u *url.URL) bool { return u.Scheme == "https" || u.Scheme == "http" }

func notARepository(u *url.URL) error {
	text, hint := strings.TrimPrefix(u.Host+u.Path, "/"), ""
	if strings.Count(strings.Trim(u.Path, "/"), "/") > 1 {
		hint = "; for a project in a GitLab subgroup, add --provider gitlab"
	}
	return fmt.Errorf("%q is not owner/name or the URL of a repository%s", text, hint)
}

// newRepo returns the repository on the URL's host whose path has these parts.
func newRepo(u *url.URL, parts []string) (Repo, error) {
	last := len(parts) - 1
	parts[last] = strings.TrimSuffix(parts[last], ".git")
	repo := Repo{
		Host:  strings.TrimSuffix(strings.ToLower(u.Host), ":443"),
		Owner: strings.Join(parts[:last], "/"), Name: parts[last],
	}
	if slices.ContainsFunc(parts, func(part string) bool { return !namePattern.MatchString(part) }) {
		return Repo{}, fmt.Errorf("%q contains characters that a repository's name cannot have", repo)
	}
	if !fromBrowser(u) {
		repo.Host = HostOnly(repo.Host) // the SSH port is not the HTTPS port
	}
	if repo.Host == "www."+GitHubHost || repo.Host == "ssh."+GitHubHost {
		repo.Host = GitHubHost
	}
	return repo, nil
}

func (r Repo) String() string { return strings.TrimPrefix(r.Owner+"/"+r.Name, "/") }

// BareName returns the path without the host, in a form that parses again.
// If the first group has a dot and would look like a host, it starts with a slash.
func (r Repo) BareName() string {
	if group, _, nested := strings.Cut(r.Owner, "/"); nested && strings.Contains(group, ".") {
		return "/" + r.String()
	}
	return r.String()
}

// IsZero reports whether no repository is named.
func (r Repo) IsZero() bool { return r.Name == "" }

// SameName compares owner and name as GitHub does.
func (r Repo) SameName(other Repo) bool { return strings.EqualFold(r.String(), other.String()) }

// HTTPS returns the URL that the flux CLI writes for a token.
func (r Repo) HTTPS() string {
	if r.URL != "" && !r.OverSSH() {
		return r.URL
	}
	return "https://" + r.Host + "/" + r.String() + ".git"
}

// Origin returns the scheme and the host of the URL that HTTPS returns.
func (r Repo) Origin() string {
	scheme, _, _ := strings.Cut(r.HTTPS(), "://")
	return scheme + "://" + r.Host
}

// SSH returns the URL for a deploy key, in the flux CLI's spelling. An empty user is the host's usual one.
func (r Repo) SSH(user, sshHost string) string {
	switch {
	case r.OverSSH():
		return r.URL
	case r.URL != "":
		return "ssh://git@" + sshHost + strings.TrimPrefix(r.URL, r.Origin())
	}
	if subdomain, resident := strings.CutSuffix(r.Host, ".ghe.com"); resident { // GitHub with data residency
		user = subdomain
	}
	return "ssh://" + cmp.Or(user, "git") + "@" + sshHost + "/" + r.String()
}

// OverSSH reports whether SSH is the only known protocol for the repository.
func (r Repo) OverSSH() bool { return strings.HasPrefix(r.URL, "ssh://") }

// Unencrypted reports whether the repository's address is an http:// URL.
func (r Repo) Unencrypted() bool { return strings.HasPrefix(r.URL, "http://") }

// BareHost removes the scheme and the final slash from a host that was pasted as a URL.
func BareHost(host string) string {
	host = strings.ToLower(strings.TrimSpace(host))
	return strings.TrimSuffix(gitScheme.ReplaceAllString(host, ""), "/")
}

// HostOnly removes the port from host:port.
func HostOnly(host string) string {
	return strings.TrimSuffix(host, ":"+(&url.URL{Host: host}).Port())
}
