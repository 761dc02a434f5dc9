package forge

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
)

// Answer is a host's answer to a request with no token. Body is only the start of a long one.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// AskAnonymously sends a GET request with no token, and follows no redirect.
// A server error or a rate limit is an error, because it says nothing about the kind of host.
func AskAnonymously(ctx context.Context, base *http.Client, url string) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return Answer{}, err
	}
	client := &http.Client{
		Transport:     base.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, readAhead))
	if refusal := NewError(response); errors.Is(refusal, hostretry.ErrHostFailed) || errors.Is(refusal, ErrRateLimited) {
		err = refusal
	}
	return Answer{Status: response.StatusCode, Header: response.Header, Body: body}, err
}
