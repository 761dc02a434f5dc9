package forge

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// longestPause is the longest Retry-After that is waited out; a longer one is reported.
const longestPause = 90 * time.Second

// NewHTTP returns a client with no credentials that trusts ca beside the
// system's roots, obeys the proxy variables, and rides out passing faults.
func NewHTTP(ca []byte) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = time.Minute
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
	return &http.Client{Transport: &retryablehttp.RoundTripper{Client: &retryablehttp.Client{
		// Redirects go back to the outer client, so that withAuth sees each new host.
		HTTPClient:   &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		RetryMax:     4,
		RetryWaitMin: 100 * time.Millisecond,
		RetryWaitMax: 5 * time.Second,
		CheckRetry:   shouldRetry,
		Backoff:      pause,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}}}, nil
}

// GitHub reports a rate limit as 403 as well as 429, which retryablehttp does not expect.
func shouldRetry(ctx context.Context, response *http.Response, err error) (bool, error) {
	if wait, ok := retryAfter(response); ok {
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
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	reset, err := strconv.ParseInt(response.Header.Get("X-RateLimit-Reset"), 10, 64)
	return time.Until(time.Unix(reset, 0)) + time.Second, err == nil && response.Header.Get("X-RateLimit-Remaining") == "0"
}

// GitHTTP returns a client that presents a token for Git over HTTPS to one host.
func GitHTTP(base *http.Client, host string, token secret.Value) *http.Client {
	if token == "" {
		return base
	}
	// A personal token works under any user name, an installation token only under this one.
	return withAuth(base, host, "Basic "+base64.StdEncoding.EncodeToString([]byte("x-access-token:"+token.Reveal())))
}

// withAuth sends the header to one host only. go-github's WithAuthToken would send it wherever a redirect leads.
func withAuth(base *http.Client, host, header string) *http.Client {
	return &http.Client{Transport: authTransport{cmp.Or(base.Transport, http.DefaultTransport), host, secret.Value(header)}}
}

type authTransport struct {
	next   http.RoundTripper
	host   string
	header secret.Value
}

func (t authTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme == "https" && request.URL.Host == t.host {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", t.header.Reveal())
	}
	return t.next.RoundTrip(request)
}
