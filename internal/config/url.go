package config

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var anySCPPattern = regexp.MustCompile(`^([^@/:]+@[^@/:]+):/?(.+)$`)

// ParseURL parses the address of a repository on any Git server, whose path may have any depth.
// Its errors do not repeat the text, which may contain a password.
func ParseURL(text string) (Repo, error) {
	address := withoutCloneCommand(text)
	u, err := url.Parse(anySCPPattern.ReplaceAllString(address, "ssh://$1/$2"))
	if err != nil || spillsLogin(u) || !slices.Contains([]string{"https", "http", "ssh"}, u.Scheme) ||
		!hostPattern.MatchString(strings.ToLower(u.Host)) {
		return Repo{}, errors.New("expected the address to clone from: " +
			"https://host/path, ssh://user@host/path or user@host:path")
	}
	if _, has := u.User.Password(); has {
		return Repo{}, errors.New("a password does not belong in the address; set GIT_PASSWORD")
	}
	u.Host, u.Path, u.RawPath = strings.ToLower(u.Host), strings.TrimRight(u.Path, "/"), ""
	owner, name := path.Split(strings.TrimSuffix(u.Path, ".git"))
	if name == "" || path.Clean(u.Path) != u.Path || strings.ContainsAny(address, "?#") ||
		strings.ContainsFunc(u.Path, unicode.IsControl) {
		return Repo{}, errors.New("the address must end in the repository's path")
	}
	if u.Scheme != "ssh" {
		u.User = nil // a user name here may be a token, and the URL is committed to Git
	}
	if u.Scheme == "https" {
		u.Host = strings.TrimSuffix(u.Host, ":443")
	}
	return Repo{Host: u.Host, Owner: strings.Trim(owner, "/"), Name: name, URL: u.String()}, nil
}

// withSSHUser adds a user to an SSH address that has none, as the flux CLI does.
func (r Repo) withSSHUser(user string) Repo {
	if r.OverSSH() && !strings.Contains(r.URL, "@") {
		r.URL = "ssh://" + url.User(user).String() + "@" + strings.TrimPrefix(r.URL, "ssh://")
	}
	return r
}

// spillsLogin reports whether a /, ? or # in a password has ended the host early.
// The password would then be parsed as a part of the path.
func spillsLogin(u *url.URL) bool { return strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") }
