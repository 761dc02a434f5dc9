package forge_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/gitea"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

func respond(status int, body io.Reader) (*http.Response, error) {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(body)}, nil
}

func TestAWriteSurvivesAMinuteWithoutTheHost(t *testing.T) {
	for name, fail := range map[string]func() (*http.Response, error){
		"refused": func() (*http.Response, error) { return nil, syscall.ECONNREFUSED },
		"502":     func() (*http.Response, error) { return respond(502, strings.NewReader("<html>")) },
		"429":     func() (*http.Response, error) { return respond(429, http.NoBody) },
		"cut off": func() (*http.Response, error) { return respond(201, iotest.ErrReader(io.ErrUnexpectedEOF)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			var back time.Time
			host := forge.RoundTripper(func(r *http.Request) (*http.Response, error) {
				if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "public") {
					t.Errorf("%s: a try had the body %q", name, body)
				}
				if time.Now().Before(back) {
					return fail()
				}
				return respond(201, strings.NewReader(`{"id":7}`))
			})
			client := forge.Retrying(host, &hostretry.Policy{Timeout: 5 * time.Minute})
			g := github.Connect(client, config.Repo{Host: "git.example", Owner: "acme", Name: "fleet"}, forge.Fixed("token"))
			for range 2 {
				if key, err := g.AddKey(t.Context(), forge.Key{Public: "public"}); err != nil || key.ID != 7 {
					t.Errorf("%s: got %v, %v", name, key, err)
				}
				back = time.Now().Add(time.Minute)
			}
		})
	}
}

func TestALastingServerErrorIsTheHostsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := forge.Retrying(forge.RoundTripper(func(r *http.Request) (*http.Response, error) {
			header := http.Header{"Retry-After": {"0"}}
			return &http.Response{StatusCode: 503, Header: header, Body: http.NoBody, Request: r}, nil
		}), &hostretry.Policy{Timeout: time.Minute})
		repo := config.Repo{Host: "git.example", Owner: "acme", Name: "fleet"}
		for _, host := range []forge.API{github.Connect(client, repo, forge.Fixed("")), gitea.Connect(client, repo, forge.Fixed(""))} {
			_, err := host.Repository(t.Context())
			if !errors.Is(err, hostretry.ErrHostFailed) ||
				fmt.Sprint(err) != "the Git host failed: Service Unavailable" {
				t.Errorf("%T: got %v", host.Settings, err)
			}
		}
	})
}

func TestAnUntrustedCertificateIsNotRetried(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	tries := 0
	counting := forge.RoundTripper(func(r *http.Request) (*http.Response, error) {
		tries++
		return new(http.Transport).RoundTrip(r)
	})
	_, err := forge.Retrying(counting, &hostretry.Policy{Timeout: time.Minute}).Get(server.URL)
	if tries != 1 || !strings.Contains(fmt.Sprint(err), "certificate") || errors.Is(err, hostretry.ErrHostFailed) {
		t.Errorf("got %v after %d tries", err, tries)
	}
}
