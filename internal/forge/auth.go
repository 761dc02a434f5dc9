package forge

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// Credentials give the token for one request. An empty one means that none is sent.
type Credentials func(context.Context) (secret.Value, error)

// Fixed returns the credentials that are always this token.
func Fixed(token secret.Value) Credentials {
	return func(context.Context) (secret.Value, error) { return token, nil }
}

// GitHTTP returns a client that presents a token for Git over HTTPS to one host. The user name may be empty.
func GitHTTP(base *http.Client, host, user string, credentials Credentials) *http.Client {
	// On GitHub a personal token works under any user name, an installation token only under this one.
	user = cmp.Or(user, "x-access-token")
	return &http.Client{Transport: signInAsRefusal(withToken(base, host, credentials, func(token string) string {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+token))
	}))}
}

// signInAsRefusal turns a sign-in page, or a redirect to one, into status 401.
// Azure DevOps answers in that way when it does not accept the credential.
func signInAsRefusal(next http.RoundTripper) http.RoundTripper {
	const discovery = "/info/refs"
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err != nil || !strings.HasSuffix(request.URL.Path, discovery) {
			return response, err
		}
		target, err := response.Location()
		redirected := response.StatusCode/100 == 3 && err == nil && !strings.HasSuffix(target.Path, discovery)
		page := response.StatusCode/100 == 2 && strings.HasPrefix(response.Header.Get("Content-Type"), "text/html")
		if redirected || page {
			_ = response.Body.Close()
			response.StatusCode, response.ContentLength = http.StatusUnauthorized, -1
			response.Body = io.NopCloser(strings.NewReader("the server sent a web page, such as a sign-in page"))
		}
		return response, nil
	})
}

// apiHTTP returns a client that presents a token to the API on one host.
func apiHTTP(base *http.Client, host string, credentials Credentials) *http.Client {
	transport := withToken(base, host, credentials, func(token string) string { return "Bearer " + token })
	return &http.Client{Transport: transport, CheckRedirect: keepMethod}
}

// keepMethod stops at a 301 or 302 to a write. Go would follow it with a GET, whose success would pass for the write's.
func keepMethod(next *http.Request, via []*http.Request) error {
	switch {
	case next.Method != via[0].Method:
		return http.ErrUseLastResponse
	case len(via) >= 10:
		return errors.New("stopped after 10 redirects")
	}
	return nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func transportOf(client *http.Client) http.RoundTripper {
	return cmp.Or(client.Transport, http.DefaultTransport)
}

func withToken(base *http.Client, host string, credentials Credentials, header func(token string) string) http.RoundTripper {
	return onlyTo(base, host, roundTripper(func(request *http.Request) (*http.Response, error) {
		token, err := credentials(request.Context())
		if err != nil {
			if request.Body != nil {
				_ = request.Body.Close()
			}
			return nil, err
		}
		if token != "" {
			request.Header.Set("Authorization", header(token.Reveal()))
		}
		return transportOf(base).RoundTrip(request)
	}))
}

// onlyTo lets signed handle, and change, the requests to one host. The libraries' own ways
// to authenticate would send the credential wherever a redirect leads.
func onlyTo(base *http.Client, host string, signed http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		if request.URL.Scheme == "https" && request.URL.Host == host {
			return signed.RoundTrip(request.Clone(request.Context()))
		}
		return transportOf(base).RoundTrip(request)
	})
}
