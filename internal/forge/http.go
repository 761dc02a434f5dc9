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
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

const (
	// longestPause is the longest Retry-After that is waited out; a longer one is reported.
	longestPause = 90 * time.Second
	// untoldPause is what GitHub asks for after a secondary rate limit that names no time.
	untoldPause = time.Minute
	// longestSilence is how long a server may send nothing. An answer as a whole has no limit, since a fetch can be long.
	longestSilence = time.Minute
)

// NewHTTP returns a client with no credentials that trusts ca beside the
// system's roots, obeys the proxy variables, and rides out passing faults.
func NewHTTP(ca []byte) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = longestSilence
	if ca != nil {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM(ca) {
			return nil, errors.New("holds no PEM certificate")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return retrying(impatient(transport, longestSilence)), nil
}

func retrying(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: &retryablehttp.RoundTripper{Client: &retryablehttp.Client{
		// Redirects go back to the outer client, so that onlyTo sees each new host.
		HTTPClient:   &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		RetryMax:     4,
		RetryWaitMin: 100 * time.Millisecond,
		RetryWaitMax: 5 * time.Second,
		CheckRetry:   shouldRetry,
		Backoff:      pause,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}}}
}

// GitHub reports a rate limit as 403 as well as 429, which retryablehttp does not expect.
func shouldRetry(ctx context.Context, response *http.Response, err error) (bool, error) {
	if wait, ok := retryAfter(response); ok {
		response.Header.Set("Retry-After", strconv.Itoa(int(wait.Seconds()))) // for pause, by when the body is gone
		return wait <= longestPause, nil
	}
	retry, _ := retryablehttp.DefaultRetryPolicy(ctx, response, err)
	return retry, ctx.Err()
}

func pause(least, most time.Duration, attempt int, response *http.Response) time.Duration {
	if wait, ok := retryAfter(response); ok {
		return wait
	}
	return retryablehttp.DefaultBackoff(least, most, attempt, response)
}

func retryAfter(response *http.Response) (time.Duration, bool) {
	// The last answer within a limit also says that none remain, and is no less final for that.
	passing := []int{http.StatusForbidden, http.StatusTooManyRequests, http.StatusServiceUnavailable}
	if response == nil || !slices.Contains(passing, response.StatusCode) {
		return 0, false
	}
	header := response.Header
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	now, err := http.ParseTime(header.Get("Date")) // the server's times go by the server's clock
	if err != nil {
		now = time.Now()
	}
	if then, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return then.Sub(now), true
	}
	if reset, err := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64); err == nil && header.Get("X-RateLimit-Remaining") == "0" {
		return time.Unix(reset, 0).Sub(now) + time.Second, true
	}
	return untoldPause, bytes.Contains(peek(response), []byte("secondary rate limit"))
}

// peek returns the start of the body, and leaves it to be read again.
func peek(response *http.Response) []byte {
	start, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	return start
}

// impatient gives up on a body of which nothing arrives for as long as limit.
func impatient(next http.RoundTripper, limit time.Duration) http.RoundTripper {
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
