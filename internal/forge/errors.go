package forge

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"code.gitea.io/sdk/gitea"
	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/hostretry"
)

// The answers that callers act on. Each comes wrapped in an *Error.
var (
	ErrBadToken     = errors.New("bad token")
	ErrSSO          = errors.New("token not authorised for single sign-on")
	ErrForbidden    = errors.New("forbidden")
	ErrNotFound     = errors.New("not found")
	ErrRateLimited  = errors.New("rate limited")
	ErrKeysDisabled = errors.New("deploy keys are disabled")
	ErrKeyInUse     = errors.New("key is in use")
	ErrPullsBlocked = errors.New("workflows may not open pull requests")
	ErrNotInstalled = errors.New("the App is not installed")
	errExists       = errors.New("exists already")
	errTitleInUse   = errors.New("a key has that title")
)

// Error is a refusal by the host, in its own words.
type Error struct {
	Message string
	// Status is that of the HTTP answer; zero if the refusal is our own.
	Status int
	// SSOLink is where to authorise the token, for ErrSSO.
	SSOLink string
	// Scopes are those of a classic token; nil for other kinds.
	Scopes []string
	// Until is when to try again, for ErrRateLimited. Message says so too.
	Until time.Time

	kind error
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.kind }

// refusal reads what statuses and headers mean on any host.
func refusal(response *http.Response, words ...string) *Error {
	status := response.StatusCode
	words = slices.DeleteFunc(append([]string{http.StatusText(status)}, words...), func(word string) bool { return word == "" })
	e := &Error{Message: cmp.Or(strings.Join(slices.CompactFunc(words, strings.EqualFold), ": "), response.Status), Status: status}
	wait, told := retryAfter(response)
	switch {
	case status == http.StatusUnauthorized:
		e.kind = ErrBadToken
	case status == http.StatusNotFound:
		e.kind = ErrNotFound
	case status == http.StatusTooManyRequests, status == http.StatusForbidden && (told || strings.Contains(strings.ToLower(e.Message), "rate limit")):
		if !told {
			wait = untoldPause
		}
		e.kind, e.Until = ErrRateLimited, time.Now().Add(wait)
		e.Message += " (rate limited until " + e.Until.UTC().Format("15:04:05 MST") + ")"
	case status == http.StatusForbidden:
		e.kind = ErrForbidden
	case status >= http.StatusInternalServerError:
		e.kind = hostretry.ErrHostFailed
		e.Message = e.kind.Error() + ": " + e.Message
	}
	return e
}

// classify is the one place that reads GitHub's messages.
func classify(err error) error {
	if limit, ok := errors.AsType[*github.RateLimitError](err); ok {
		return refusal(limit.Response, limit.Message)
	}
	if limit, ok := errors.AsType[*github.AbuseRateLimitError](err); ok {
		return refusal(limit.Response, limit.Message)
	}
	answer, ok := errors.AsType[*github.ErrorResponse](err)
	if !ok {
		return err
	}
	words := []string{answer.Message}
	for _, detail := range answer.Errors {
		words = append(words, cmp.Or(detail.Message, strings.TrimSpace(detail.Field+" "+detail.Code)))
	}
	e := refusal(answer.Response, words...)
	e.Scopes = scopes(answer.Response.Header)
	link, needsSSO := strings.CutPrefix(answer.Response.Header.Get("X-GitHub-SSO"), "required; url=")
	switch {
	case needsSSO:
		e.kind, e.SSOLink = ErrSSO, link
	case strings.Contains(e.Message, "Integration not found"): // no App has the ID that the JWT names
		e.kind = ErrBadToken
	case strings.Contains(e.Message, "not permitted to create or approve pull requests"):
		e.kind = ErrPullsBlocked
	case strings.Contains(e.Message, "Deploy keys are disabled"):
		e.kind = ErrKeysDisabled
	case strings.Contains(e.Message, "key is already in use"):
		e.kind = ErrKeyInUse
	case strings.Contains(e.Message, "already exists"): // a repository, a hook or a pull request
		e.kind = errExists
	}
	return e
}

// classifyGitea is the one place that reads the messages of Gitea and Forgejo.
func classifyGitea(response *gitea.Response, err error) error {
	if err == nil || response == nil || response.StatusCode < http.StatusMultipleChoices {
		return err
	}
	message := err.Error()
	if strings.HasPrefix(message, "unknown API error") { // the SDK goes on to quote a whole page that is not JSON
		message = ""
	}
	e := refusal(response.Response, message)
	switch {
	case e.Status == http.StatusConflict:
		e.kind = errExists
	case strings.Contains(message, "already been added to this repository"), strings.Contains(message, "used as non-deploy key"):
		e.kind = ErrKeyInUse
	case strings.Contains(message, "key with the same name"), strings.Contains(message, "Key title has been used"):
		e.kind = errTitleInUse
	}
	return e
}

// Denied reports whether the host refused for lack of rights. It hides much behind a 404.
func Denied(err error) bool { return errors.Is(err, ErrForbidden) || errors.Is(err, ErrNotFound) }

// unlessGone is for where it does no harm that something is not there.
func unlessGone(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// scopes tells a classic token with no scopes (empty) from a token that has no such thing (nil).
func scopes(header http.Header) []string {
	values := header.Values("X-OAuth-Scopes")
	if values == nil {
		return nil
	}
	return append([]string{}, strings.Fields(strings.ReplaceAll(values[0], ",", " "))...)
}
