package github

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// classify is the one place that reads GitHub's messages.
func classify(err error) error {
	if limit, ok := errors.AsType[*github.RateLimitError](err); ok {
		return forge.NewError(limit.Response, limit.Message)
	}
	if limit, ok := errors.AsType[*github.AbuseRateLimitError](err); ok {
		return forge.NewError(limit.Response, limit.Message)
	}
	answer, ok := errors.AsType[*github.ErrorResponse](err)
	if !ok {
		return err
	}
	words := []string{answer.Message}
	for _, detail := range answer.Errors {
		words = append(words, cmp.Or(detail.Message, strings.TrimSpace(detail.Field+" "+detail.Code)))
	}
	e := forge.NewError(answer.Response, words...)
	e.Scopes = scopes(answer.Response.Header)
	link, needsSSO := strings.CutPrefix(answer.Response.Header.Get("X-GitHub-SSO"), "required; url=")
	switch {
	case needsSSO:
		e.Kind, e.SSOLink = forge.ErrSSO, link
	case strings.Contains(e.Message, "Integration not found"): // no App has the ID that the JWT names
		e.Kind = forge.ErrBadToken
	case strings.Contains(e.Message, "not permitted to create or approve pull requests"):
		e.Kind = forge.ErrPullsBlocked
	case strings.Contains(e.Message, "Deploy keys are disabled"):
		e.Kind = forge.ErrKeysDisabled
	case strings.Contains(e.Message, "key is already in use"):
		e.Kind = forge.ErrKeyInUse
	case strings.Contains(e.Message, "already exists"): // a repository, a hook or a pull request
		e.Kind = forge.ErrExists
	}
	return e
}

// scopes tells a classic token with no scopes (empty) from a token that has no such thing (nil).
func scopes(header http.Header) []string {
	values := header.Values("X-OAuth-Scopes")
	if values == nil {
		return nil
	}
	return append([]string{}, strings.Fields(strings.ReplaceAll(values[0], ",", " "))...)
}
