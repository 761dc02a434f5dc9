package forge

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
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
	ErrExists       = errors.New("exists already")
	ErrParentGroup  = errors.New("GitLab cannot share a project with a group that contains it")
)

// Error is a refusal by the host, with the host's message.
type Error struct {
	Message string
	// Status is that of the HTTP answer; zero if fluxstrap itself refuses.
	Status int
	// SSOLink is where to authorise the token, for ErrSSO.
	SSOLink string
	// Scopes are those of a classic token; nil for other kinds.
	Scopes []string
	// Until is when to try again, for ErrRateLimited. Message says so too.
	Until time.Time
	// Kind is one of the errors above, or nil.
	Kind error
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Kind }

// NewError interprets the status and the headers of a failed request, as far as they mean the same on every host.
func NewError(response *http.Response, words ...string) *Error {
	status := response.StatusCode
	words = slices.Insert(words, 0, http.StatusText(status))
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	message := strings.Join(slices.CompactFunc(words, strings.EqualFold), ": ")
	e := &Error{Message: cmp.Or(message, response.Status), Status: status}
	mentionsLimit := strings.Contains(strings.ToLower(message), "rate limit")
	wait, told := retryAfter(response)
	switch {
	case status == http.StatusUnauthorized:
		e.Kind = ErrBadToken
	case status == http.StatusNotFound:
		e.Kind = ErrNotFound
	case status == http.StatusTooManyRequests, status == http.StatusForbidden && (told || mentionsLimit):
		if !told {
			wait = defaultPause
		}
		e.Kind, e.Until = ErrRateLimited, time.Now().Add(wait)
		e.Message += " (rate limited until " + e.Until.UTC().Format("15:04:05 MST") + ")"
	case status == http.StatusForbidden:
		e.Kind = ErrForbidden
	case status >= http.StatusInternalServerError:
		e.Kind = hostretry.ErrHostFailed
		e.Message = e.Kind.Error() + ": " + e.Message
	}
	return e
}

// Denied reports whether the host refused for lack of permission. Hosts often report that as 404.
func Denied(err error) bool { return errors.Is(err, ErrForbidden) || errors.Is(err, ErrNotFound) }

// IgnoreNotFound returns nil for ErrNotFound, and any other error as it is.
func IgnoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
