package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// GitHubHost is the host that a repository is on unless another is named.
const GitHubHost = "github.com"

// Repo names a repository.
type Repo struct {
	// Host is the HTTPS host, with its port. It is empty for a bare owner/name.
	Host        string
	Owner, Name string
	// URL is the address of a repository that ParseURL read. Its Owner may be several folders deep, or empty.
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

// ParseRepo reads owner/name, or a URL as a browser, `git remote` or GitHub's Code button gives it.
func ParseRepo(text string) (Repo, error) {
	address := clonePattern.ReplaceAllString(strings.TrimSpace(text), "")
	first, _, _ := strings.Cut(address, "/")
	switch scp := scpPattern.FindStringSubmatch(address); {
	case gitScheme.MatchString(address):
	case strings.Contains(address, "://"):
		return Repo{}, errors.New("the URL of a Git repository starts with https://, http://, ssh:// or git://")
	case scp != nil:
		address = "ssh://" + scp[1] + "/" + strings.TrimPrefix(scp[2], "/")
	case strings.ContainsAny(first, ".:"): // no owner's name holds either
		address = "https://" + address
	default:
		address = "/" + address
	}
	u, err := url.Parse(address)
	if err != nil || spillsLogin(u) || u.Scheme+u.Host != "" && !hostPattern.MatchString(strings.ToLower(u.Host)) {
		// The text may hold a password, so the error does not repeat it.
		return Repo{}, errors.New("not owner/name or the URL of a repository")
	}

	// Only a URL from a browser may have more after owner/name. One that ends in .git is a URL for cloning.
	fromBrowser := u.Scheme == "https" || u.Scheme == "http"
	if !fromBrowser && strings.ContainsAny(address, "?#") {
		return Repo{}, errors.New("only the URL of a web page can contain ? or #; remove that part")
	}
	fullPath := strings.Trim(u.Path, "/")
	parts := strings.SplitN(fullPath, "/", 3)
	isPage := len(parts) == 3 && fromBrowser && pagePattern.MatchString(parts[2]) && path.Ext(fullPath) != ".git"
	if len(parts) != 2 && !isPage {
		return Repo{}, fmt.Errorf("%q is not owner/name or the URL of a repository", strings.TrimPrefix(u.Host+u.Path, "/"))
	}
	repo := Repo{Host: strings.TrimSuffix(strings.ToLower(u.Host), ":443"), Owner: parts[0], Name: strings.TrimSuffix(parts[1], ".git")}
	if !namePattern.MatchString(repo.Owner) || !namePattern.MatchString(repo.Name) {
		return Repo{}, fmt.Errorf("%q holds characters that no repository's name has", repo)
	}
	if !fromBrowser {
		repo.Host = HostOnly(repo.Host) // an SSH port says nothing of the HTTPS one
	}
	if repo.Host == "www."+GitHubHost || repo.Host == "ssh."+GitHubHost {
		repo.Host = GitHubHost
	}
	return repo, nil
}

func (r Repo) String() string { return strings.TrimPrefix(r.Owner+"/"+r.Name, "/") }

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
		return "ssh://git@" + sshHost + strings.TrimPrefix(r.URL, "https://"+r.Host)
	}
	if subdomain, resident := strings.CutSuffix(r.Host, ".ghe.com"); resident { // GitHub with data residency
		user = subdomain
	}
	return "ssh://" + cmp.Or(user, "git") + "@" + sshHost + "/" + r.String()
}

// OverSSH reports whether SSH is the only known way to the repository.
func (r Repo) OverSSH() bool { return strings.HasPrefix(r.URL, "ssh://") }

// BareHost takes a scheme of Git and the closing slash off a host that was pasted as a URL.
func BareHost(host string) string {
	host = strings.ToLower(strings.TrimSpace(host))
	return strings.TrimSuffix(gitScheme.ReplaceAllString(host, ""), "/")
}

// HostOnly takes the port off host:port.
func HostOnly(host string) string {
	return strings.TrimSuffix(host, ":"+(&url.URL{Host: host}).Port())
}
