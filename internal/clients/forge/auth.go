package forge

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// Credentials give the token for one request. An empty one means that none is sent.
type Credentials func(context.Context) (secret.Value, error)

// Fixed returns the credentials that are always this token.
func Fixed(token secret.Value) Credentials {
	return func(context.Context) (secret.Value, error) { return token, nil }
}

// GitHTTP returns a client for Git that sends a token to one origin, such as https://github.com.
// With an empty user name, it sends a bearer token.
func GitHTTP(base *http.Client, origin, user string, credentials Credentials) *http.Client {
	return &http.Client{Transport: signInAsRefusal(withToken(base, origin, user, credentials))}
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

// APIHTTP returns a client that presents a token to the API on one host.
func APIHTTP(base *http.Client, host string, credentials Credentials) *http.Client {
	return &http.Client{Transport: withToken(base, "https://"+host, "", credentials), CheckRedirect: keepMethod}
}

// keepMethod stops when a write gets a 301 or 302. Go would follow it with a GET,
// and the write would seem to succeed.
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

// TransportOf returns the transport that a client uses.
func TransportOf(client *http.Client) http.RoundTripper {
	return cmp.Or(client.Transport, http.DefaultTransport)
}

func withToken(base *http.Client, origin, user string, credentials Credentials) http.RoundTripper {
	return OnlyTo(base, origin, roundTripper(func(request *http.Request) (*http.Response, error) {
		token, err := credentials(request.Context())
		if err != nil {
			if request.Body != nil {
				_ = request.Body.Close()
			}
			return nil, err
		}
		switch {
		case token == "":
		case user == "":
			request.Header.Set("Authorization", "Bearer "+token.Reveal())
		default:
			request.SetBasicAuth(user, token.Reveal())
		}
		return TransportOf(base).RoundTrip(request)
	}))
}

// OnlyTo passes the requests for one origin to signed, which may change them. The libraries' own ways
// to authenticate would send the credential wherever a redirect leads.
func OnlyTo(base *http.Client, origin string, signed http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		if request.URL.Scheme+"://"+request.URL.Host == origin {
			return signed.RoundTrip(request.Clone(request.Context()))
		}
		return TransportOf(base).RoundTrip(request)
	})
}
