package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// staging lets stage answer the requests whose path ends in the text, and passes on all others.
func staging(text string, stage func(w http.ResponseWriter, r *http.Request, next http.Handler)) traffic.Middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, text) {
				stage(w, r, next)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}
}

// TestGitHubAsItIs leaves passing faults during an install to the tests of waiting, and lacking rights to those of refusals.
func TestGitHubAsItIs(t *testing.T) {
	w := newWorld(t)
	w.try("each kind of token", func(w *world) {
		permitted := func(kind githost.Kind) githost.Grant {
			return githost.Grant{Kind: kind, Contents: githost.Write, Administration: githost.Write}
		}
		for _, grant := range []githost.Grant{{Kind: githost.OAuth, Scopes: []string{"gist", "repo"}}, permitted(githost.AppUser), permitted(githost.Installation)} {
			token := w.host.NewToken(grant)
			keys := "pass"
			if grant.Kind == githost.OAuth { // GitHub may revoke it, and the key with it
				keys = "warn"
			}
			r := w.with("GITHUB_TOKEN="+token).passes().finds("pass", "repo.push").finds(keys, "credential.keys")
			r.want(!strings.Contains(r.stdout+r.stderr, token[len(token)-30:]), "no part of the token in the output")
		}
		w.withToken(permitted(githost.Installation)).minimal("--auth", "token").refused("credential.usable")
	})
	w.try("a rate limit that is soon over is waited out", func(w *world) {
		w = w.withFiles(nil)
		var asked, askedAgain atomic.Int64
		w.host.Intercept(staging("/fleet", func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if now := time.Now().UnixNano(); !asked.CompareAndSwap(0, now) {
				askedAgain.CompareAndSwap(0, now)
				next.ServeHTTP(rw, r)
				return
			}
			rw.Header().Set("Retry-After", "1")
			http.Error(rw, `{"message":"You have exceeded a secondary rate limit."}`, http.StatusTooManyRequests)
		}))
		w.passes()
		w.expect(askedAgain.Load()-asked.Load() >= int64(time.Second), "no second try before the time that the host named")
	})
	w.try("one that lasts is named, with its end", func(w *world) {
		w = w.withFiles(nil)
		spent := func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
			rw.Header().Set("X-RateLimit-Remaining", "0")
			rw.Header().Set("X-RateLimit-Reset", strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10))
			http.Error(rw, `{"message":"API rate limit exceeded"}`, http.StatusForbidden)
		}
		w.host.Intercept(staging("/fleet", spent))
		w.minimal().refused("repo.access", "rate limited until")
		// Midway, its 403 does not pass for a lack of rights.
		w.host.Intercept(staging("/keys", spent))
		w.passes().finds("unknown", "credential.keys", "rate limited until")
	})
	w.try("a lasting 5xx", func(w *world) {
		w = w.withFiles(nil)
		w.host.Intercept(answering("/api/v3/", http.StatusBadGateway, "<html>Unicorn</html>"))
		w.minimal("--timeout", "2s").refused("repo.access", "Bad Gateway", "try again")
	})
	w.step("installed under its former name, with its key after a hundred others", func(w *world) {
		old := w.repo.FullName()
		w.check(w.repo.Rename(w.Context(), "armada"))
		w.host.Intercept(staging("/keys", afterOtherKeys))
		w.installed("--repo", old)
		w.expect(w.field(source(fluxNS), "spec.url") == w.repo.SSHURL(), "the cluster to follow the present name")
		w.run("install", "--repo", old, "--dry-run", "--exit-code").ok().wroteNothing()
		w.expect(slices.ContainsFunc(w.host.Requests(), func(r traffic.Request) bool { return strings.Contains(r.Query, "page=2") }), "a second page")
	})
}

// afterOtherKeys fills the first page with other keys, which would take Gitea seconds to make, and gives the real ones as the second.
func afterOtherKeys(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.Method != http.MethodGet || r.URL.Query().Get("page") == "2" {
		r.URL.RawQuery = ""
		next.ServeHTTP(w, r)
		return
	}
	others := make([]githost.Key, 100)
	for i := range others {
		others[i] = githost.Key{ID: int64(1e6 + i), Title: fmt.Sprint("robot ", i), Key: fmt.Sprint("ssh-ed25519 ", i), ReadOnly: true}
	}
	w.Header().Set("Link", fmt.Sprintf(`<https://%s%s?page=2>; rel="next"`, r.Host, r.URL.Path))
	_ = json.NewEncoder(w).Encode(others)
}
