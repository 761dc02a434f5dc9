package config

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"strings"
	"unicode"
)

var anySCPPattern = regexp.MustCompile(`^([^@/:]+@[^@/:]+):/?(.+)$`)

// ParseURL reads the address of a repository on any Git server, whose path may have any depth.
// Its errors do not repeat the text, which may hold a password.
func ParseURL(text string) (Repo, error) {
	address := clonePattern.ReplaceAllString(strings.TrimSpace(text), "")
	u, err := url.Parse(anySCPPattern.ReplaceAllString(address, "ssh://$1/$2"))
	if err != nil || spillsLogin(u) || u.Scheme != "https" && u.Scheme != "ssh" || !hostPattern.MatchString(strings.ToLower(u.Host)) {
		return Repo{}, errors.New("expected the address to clone from: https://host/path, ssh://user@host/path or user@host:path")
	}
	if _, has := u.User.Password(); has {
		return Repo{}, errors.New("a password does not belong in the address; set GIT_PASSWORD")
	}
	u.Host, u.Path, u.RawPath = strings.ToLower(u.Host), strings.TrimRight(u.Path, "/"), ""
	owner, name := path.Split(strings.TrimSuffix(u.Path, ".git"))
	if name == "" || path.Clean(u.Path) != u.Path || strings.ContainsAny(address, "?#") || strings.ContainsFunc(u.Path, unicode.IsControl) {
		return Repo{}, errors.New("the address must end in the repository's path")
	}
	if u.Scheme == "https" {
		u.User, u.Host = nil, strings.TrimSuffix(u.Host, ":443") // a user name here may be a token, and this goes into Git
	}
	return Repo{Host: u.Host, Owner: strings.Trim(owner, "/"), Name: name, URL: u.String()}, nil
}

// spillsLogin reports whether a password's /, ? or # has ended the host early, so that the password would pass for the path.
func spillsLogin(u *url.URL) bool { return strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") }
