package forge

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
)

const (
	// defaultPause is what GitHub asks for after a secondary rate limit that specifies no time.
	defaultPause = time.Minute
	// readAhead is how much of an answer must arrive before a request counts as answered. Only a fetch is longer.
	readAhead = 1 << 20
)

// NewHTTP returns a client with no credentials. It trusts ca and the system's roots, obeys the environment variables
// for proxies, and repeats a request after a temporary failure.
func NewHTTP(ca []byte, retry *hostretry.Policy) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = retry.Silence()
	if ca != nil {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM(ca) {
			return nil, errors.New("contains no PEM certificate")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return retrying(withStallLimit(transport, retry.Silence()), retry), nil
}

// retrying repeats writes too. Each write of this package recognises its own earlier try, and a push specifies
// the head that it expects.
func retrying(transport http.RoundTripper, retry *hostretry.Policy) *http.Client {
	return &http.Client{Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
		var body []byte
		if request.Body != nil {
			var err error
			body, err = io.ReadAll(request.Body)
			if err = errors.Join(err, request.Body.Close()); err != nil {
				return nil, err
			}
		}
		var response *http.Response
		err := retry.Do(request.Context(), request.URL.Host, func() (err error) {
			if response != nil {
				_ = response.Body.Close()
			}
			attempt := request.Clone(request.Context())
			if len(body) > 0 {
				attempt.Body = io.NopCloser(bytes.NewReader(body))
			}
			response, err = send(transport, attempt)
			return err
		})
		if response == nil {
			return nil, err
		}
		if err != nil && request.Context().Err() != nil {
			_ = response.Body.Close()
			return nil, context.Cause(request.Context())
		}
		return response, nil // if it is a failure, the caller reports it in the host's words
	})}
}

// send tries a request once. It returns an answer that is a temporary failure together with an error.
func send(transport http.RoundTripper, request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	response, err := transport.RoundTrip(request)
	if err != nil {
		// retryablehttp knows which errors are permanent, such as a bad certificate. It looks for them in a url.Error.
		if temporary, _ := retryablehttp.DefaultRetryPolicy(ctx, nil, &url.Error{Err: err}); temporary {
			return nil, &hostretry.Temporary{Err: err}
		}
		return nil, err
	}
	start, err := peek(response, readAhead)
	if err != nil {
		_ = response.Body.Close()
		return nil, &hostretry.Temporary{Err: err, Answered: true}
	}
	wait, told := retryAfter(response)
	limited := response.StatusCode == http.StatusForbidden || response.StatusCode == http.StatusTooManyRequests
	if limited && !told && bytes.Contains(start, []byte("secondary rate limit")) {
		wait, told = defaultPause, true
	}
	if temporary, _ := retryablehttp.DefaultRetryPolicy(ctx, response, nil); temporary || told {
		return response, &hostretry.Temporary{Err: errors.New(response.Status), Answered: true, RetryAfter: wait}
	}
	return response, nil
}

// retryAfter reads the pause that the headers ask for. GitHub reports a rate limit as 403 as well as 429.
func retryAfter(response *http.Response) (time.Duration, bool) {
	// The last answer within a limit also says that none remain, but it must not be repeated.
	retried := []int{http.StatusForbidden, http.StatusTooManyRequests, http.StatusServiceUnavailable}
	if response == nil || !slices.Contains(retried, response.StatusCode) {
		return 0, false
	}
	header := response.Header
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	now, err := http.ParseTime(header.Get("Date")) // the server's clock may differ from ours
	if err != nil {
		now = time.Now()
	}
	if then, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return then.Sub(now), true
	}
	reset, err := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64)
	if err == nil && header.Get("X-RateLimit-Remaining") == "0" {
		return time.Unix(reset, 0).Sub(now) + time.Second, true
	}
	return 0, false
}

// peek returns the start of the body, and leaves it to be read again.
func peek(response *http.Response, limit int64) ([]byte, error) {
	start, err := io.ReadAll(io.LimitReader(response.Body, limit))
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	return start, err
}

// withStallLimit cancels a request if nothing of its body arrives for as long as limit.
func withStallLimit(next http.RoundTripper, limit time.Duration) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		ctx, cancel := context.WithCancelCause(request.Context())
		response, err := next.RoundTrip(request.WithContext(ctx))
		if err != nil {
			cancel(nil)
			return nil, err
		}
		stalled := fmt.Errorf("%s stopped in the middle of its answer, and sent nothing for %s", request.URL.Host, limit)
		response.Body = watchedBody{response.Body, limit, stalled, cancel}
		return response, nil
	})
}

type watchedBody struct {
	io.ReadCloser
	limit   time.Duration
	stalled error
	cancel  context.CancelCauseFunc
}

func (b watchedBody) Read(p []byte) (int, error) {
	timer := time.AfterFunc(b.limit, func() { b.cancel(b.stalled) })
	n, err := b.ReadCloser.Read(p)
	if !timer.Stop() {
		err = b.stalled
	}
	return n, err
}

func (b watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
