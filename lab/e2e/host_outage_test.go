package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestAMinuteWithoutTheGitHost(t *testing.T) {
	onlyInLongRun(t, "it waits for a minute")
	w := newWorld(t)
	var mu sync.Mutex
	var back time.Time
	// The outage starts when the first push has arrived, and before it is answered.
	w.host.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			mu.Lock()
			if back.IsZero() && strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
				next.ServeHTTP(httptest.NewRecorder(), r)
				back = time.Now().Add(time.Minute)
			}
			down := time.Now().Before(back)
			mu.Unlock()
			if down {
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(rw, r)
		})
	})
	w.minimal("--timeout", "3m", "--verify=false").ok().says("is trying again")
	w.expect(len(w.keys()) == 1 && len(w.log()) == 2, "one key, and one new commit")
}
