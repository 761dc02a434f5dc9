package forge

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-github/v60/github"
)

// The answers that callers act on. Each comes wrapped in an *Error.
var (
	ErrBadToken     = errors.New("bad token")
	ErrSSO          = errors.New("token not authorised for single sign-on")
	ErrForbidden    = errors.New("forbidden")
	ErrNotFound     = errors.New("not found")
	ErrKeysDisabled = errors.New("deploy keys are disabled")
	ErrKeyInUse     = errors.New("key is in use")
	errHookExists   = errors.New("hook exists")
)

// Error is a refusal by GitHub, in its own words.
type Error struct {
	Message string
	// SSOLink is where to authorise the token, for ErrSSO.
	SSOLink string
	// Scopes are those of a classic token; nil for other kinds.
	Scopes []string

	kind error
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.kind }

// classify is the one place that reads GitHub's statuses and messages.
func classify(err error) error {
	var answer *github.ErrorResponse
	if !errors.As(err, &answer) {
		return err
	}
	header, status := answer.Response.Header, answer.Response.StatusCode
	parts := []string{http.StatusText(status), answer.Message}
	for _, detail := range answer.Errors {
		parts = append(parts, cmp.Or(detail.Message, strings.TrimSpace(detail.Field+" "+detail.Code)))
	}
	parts = slices.Compact(slices.DeleteFunc(parts, func(part string) bool { return part == "" }))
	e := &Error{Message: cmp.Or(strings.Join(parts, ": "), answer.Response.Status), Scopes: scopes(header)}
	link, needsSSO := strings.CutPrefix(header.Get("X-GitHub-SSO"), "required; url=")
	switch {
	case status == http.StatusUnauthorized:
		e.kind = ErrBadToken
	case needsSSO:
		e.kind, e.SSOLink = ErrSSO, link
	case status == http.StatusNotFound:
		e.kind = ErrNotFound
	case status == http.StatusForbidden && !strings.Contains(strings.ToLower(e.Message), "rate limit"):
		e.kind = ErrForbidden
	case strings.Contains(e.Message, "Deploy keys are disabled"):
		e.kind = ErrKeysDisabled
	case strings.Contains(e.Message, "key is already in use"):
		e.kind = ErrKeyInUse
	case strings.Contains(e.Message, "Hook already exists"):
		e.kind = errHookExists
	}
	return e
}

// Denied reports whether GitHub refused for lack of rights. It hides much behind a 404.
func Denied(err error) bool { return errors.Is(err, ErrForbidden) || errors.Is(err, ErrNotFound) }

// scopes tells a classic token with no scopes (empty) from a token that has no such thing (nil).
func scopes(header http.Header) []string {
	values := header.Values("X-OAuth-Scopes")
	if values == nil {
		return nil
	}
	return append([]string{}, strings.Fields(strings.ReplaceAll(values[0], ",", " "))...)
}
