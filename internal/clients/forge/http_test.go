package forge_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/gitea"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge/github"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

const (
	primary   = `{"message":"API rate limit exceeded for user ID 1."}`
	secondary = `{"message":"You have exceeded a secondary rate limit.","documentation_url":"https://docs.example/#secondary-rate-limits"}`
)

// spent returns the headers of a primary rate limit, from a server whose clock is not ours.
func spent(left time.Duration) string {
	now := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	return fmt.Sprintf("Date: %s\nX-RateLimit-Remaining: 0\nX-RateLimit-Reset: %d", now.Format(http.TimeFormat), now.Add(left).Unix())
}

// The clock here is synctest's, so the waits are exact and take no time.
func TestRateLimits(t *testing.T) {
	for name, tt := range map[string]struct {
		answer answer
		// pause is the wait between tries; with none, until is how far off the error says the end is.
		pause, until time.Duration
	}{
		"primary, 403":            {answer{403, primary, spent(9 * time.Second)}, 10 * time.Second, 0},
		"primary, 429":            {answer{429, primary, spent(9 * time.Second)}, 10 * time.Second, 0},
		"primary, 403, long":      {answer{403, primary, spent(time.Hour)}, 0, time.Hour + time.Second},
		"primary, 429, long":      {answer{429, primary, spent(time.Hour)}, 0, time.Hour + time.Second},
		"secondary, 403":          {answer{403, secondary, "Retry-After: 30"}, 30 * time.Second, 0},
		"secondary, 429":          {answer{429, secondary, "Retry-After: 30"}, 30 * time.Second, 0},
		"secondary, 403, untold":  {answer{403, secondary, ""}, time.Minute, 0},
		"secondary, 429, untold":  {answer{429, secondary, ""}, time.Minute, 0},
		"secondary, 403, long":    {answer{403, secondary, "Retry-After: 600"}, 0, 10 * time.Minute},
		"a proxy's, until a date": {answer{429, "<html>", "Date: Wed, 01 Jan 2020 00:00:00 GMT\nRetry-After: Wed, 01 Jan 2020 02:00:00 GMT"}, 0, 2 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, calls, lifted := time.Now(), 0, false
				retry := &hostretry.Policy{Timeout: 2 * tt.pause}
				g := github.Connect(forge.Retrying(forge.RoundTripper(func(r *http.Request) (*http.Response, error) {
					w, a := httptest.NewRecorder(), tt.answer
					if calls++; lifted {
						a = answer{200, "{}", ""}
					}
					a.ServeHTTP(w, r)
					return w.Result(), nil
				}), retry), config.Repo{Host: "git.example", Owner: "acme", Name: "fleet"}, forge.Fixed("token"))

				_, err := g.Repository(t.Context())
				until, tries := time.Now().Add(tt.pause+tt.until), map[bool]int{true: 3, false: 1}[tt.pause > 0]
				got, _ := errors.AsType[*forge.Error](err)
				if !errors.Is(err, forge.ErrRateLimited) || forge.Denied(err) || !got.Until.Equal(until) || !strings.Contains(got.Message, "until "+until.UTC().Format(time.TimeOnly)) {
					t.Errorf("got %#v, want a limit until %s", err, until)
				}
				if waited := time.Since(start); calls != tries || waited != 2*tt.pause {
					t.Errorf("made %d calls in %s", calls, waited)
				}
				lifted = true
				if _, err := g.Repository(t.Context()); err != nil {
					t.Errorf("once the limit is lifted: %v", err)
				}
			})
		})
	}
}

func TestTheLastAnswerWithinALimitDoesNotStopTheNextCall(t *testing.T) {
	g, calls := inTurn(t, answer{200, "{}", fmt.Sprintf("X-RateLimit-Remaining: 0\nX-RateLimit-Reset: %d", time.Now().Add(time.Hour).Unix())})
	for range 2 {
		if _, err := g.Repository(t.Context()); err != nil {
			t.Error(err)
		}
	}
	if calls.Load() != 2 {
		t.Errorf("made %d calls", calls.Load())
	}
}

func TestAStalledBodyEnds(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, `{"name":`)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}))
		server.EnableHTTP2 = http2
		server.StartTLS()
		t.Cleanup(server.Close)
		client := forge.Retrying(forge.WithStallLimit(server.Client().Transport, 50*time.Millisecond), &hostretry.Policy{})
		_, err := github.Connect(client, config.Repo{Host: server.Listener.Addr().String(), Owner: "acme", Name: "fleet"}, forge.Fixed("")).Repository(t.Context())
		if !strings.Contains(fmt.Sprint(err), "stopped in the middle of its answer") {
			t.Errorf("HTTP/2 %t: got %v", http2, err)
		}
	}
}

func TestASlowBodyOrReaderIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := forge.RoundTripper(func(r *http.Request) (*http.Response, error) {
			body, w := io.Pipe()
			context.AfterFunc(r.Context(), func() { w.CloseWithError(r.Context().Err()) })
			go func() {
				for range 100 {
					time.Sleep(59 * time.Second)
					_, _ = io.WriteString(w, "x")
				}
				_ = w.Close()
			}()
			return &http.Response{Body: body}, nil
		})
		response, _ := forge.WithStallLimit(slow, time.Minute).RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
		time.Sleep(time.Hour)
		if all, err := io.ReadAll(response.Body); len(all) != 100 || errors.Join(err, response.Body.Close()) != nil {
			t.Errorf("read %d bytes: %v", len(all), err)
		}
	})
}

func TestAWriteToARenamedRepository(t *testing.T) {
	for status, lands := range map[int]bool{http.StatusTemporaryRedirect: true, http.StatusMovedPermanently: false} {
		var arrived atomic.Bool
		client, repo := listen(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/moved" {
				http.Redirect(w, r, "/moved", status)
				return
			}
			body, _ := io.ReadAll(r.Body)
			arrived.Store(r.Method == http.MethodPatch && strings.Contains(string(body), "private") && r.Header.Get("Authorization") != "")
			answer{200, "{}", ""}.ServeHTTP(w, r)
		})
		token := forge.Fixed("token")
		for _, f := range []forge.API{github.Connect(client, repo, token), gitea.Connect(client, repo, token)} {
			if err := f.SetVisibility(t.Context(), config.Private); (err == nil) != lands || arrived.Swap(false) != lands {
				t.Errorf("%T after %d: %v", f.Settings, status, err)
			}
		}
	}
}

func TestGitCredentialsAreAskedForEachRequest(t *testing.T) {
	var got []string
	base := &http.Client{Transport: forge.RoundTripper(func(r *http.Request) (*http.Response, error) {
		user, password, _ := r.BasicAuth()
		got = append(got, user+":"+password)
		return httptest.NewRecorder().Result(), nil
	})}
	counting := func(context.Context) (secret.Value, error) { return secret.Value(fmt.Sprint(len(got))), nil }
	for _, tt := range []struct{ user, url string }{
		{"x-access-token", "https://git.example"}, {"oauth2", "https://git.example"}, {"", "http://git.example"}, {"", "https://other.example"},
	} {
		if _, err := forge.GitHTTP(base, "https://git.example", tt.user, counting).Get(tt.url); err != nil {
			t.Fatal(err)
		}
	}
	if want := "[x-access-token:0 oauth2:1 : :]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
