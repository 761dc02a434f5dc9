package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// interceptAPI lets a test answer requests to the API server. If handle returns false, the server gets the request.
func (w *world) interceptAPI(handle func(rw http.ResponseWriter, r *http.Request, server http.Handler) bool) {
	w.cluster.Intercept(func(server http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if !handle(rw, r, server) {
				server.ServeHTTP(rw, r)
			}
		})
	})
	w.Cleanup(func() { w.cluster.Intercept(nil) })
}

// loseAPIServer drops every connection for a time, starting with the first request that matches.
func (w *world) loseAPIServer(duration time.Duration, starts func(*http.Request) bool) {
	begun, begin := context.WithCancel(w.Context())
	var over atomic.Bool
	w.Cleanup(begin)
	context.AfterFunc(begun, func() { time.AfterFunc(duration, func() { over.Store(true) }) })
	w.interceptAPI(func(rw http.ResponseWriter, r *http.Request, server http.Handler) bool {
		if starts(r) {
			begin()
		}
		switch {
		case over.Load():
			return false
		case begun.Err() != nil:
			panic(http.ErrAbortHandler)
		case !r.URL.Query().Has("watch"):
			return false
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(begun, cancel)()
		server.ServeHTTP(rw, r.WithContext(ctx))
		return true
	})
}

func TestAnAPIServerThatComesAndGoes(t *testing.T) {
	w := newWorld(t)
	w.step("the answer to each first write is lost", func(w *world) {
		var seen sync.Map
		w.interceptAPI(func(_ http.ResponseWriter, r *http.Request, server http.Handler) bool {
			if _, again := seen.LoadOrStore(r.Method+r.URL.String(), true); again || r.Method == http.MethodGet {
				return false
			}
			server.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		})
		w.minimal().probed("commit")
		w.finished(1)
	})
	w.try("it is gone for longer than the Lease lasts", func(w *world) {
		w.loseAPIServer(scaled(18*time.Second, time.Minute), func(r *http.Request) bool {
			return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/gitrepositories/") &&
				!r.URL.Query().Has("dryRun")
		})
		w.run("install", "--log-level", "debug", "--verify=false").ok().says("the API server does not answer")
	})
	w.step("a resource that always fails cannot keep a wait beyond its timeout", func(w *world) {
		limitWatches := func(resource string) {
			w.interceptAPI(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) bool {
				fails := r.URL.Query().Has("watch") && strings.HasSuffix(r.URL.Path, resource)
				if fails {
					rw.WriteHeader(http.StatusTooManyRequests)
				}
				return fails
			})
		}
		limitWatches("/events")
		w.run("verify", "--probe", "passive").ok()
		limitWatches("/gitrepositories")
		w.run("verify", "--probe", "passive", "--timeout", "3s").named("sync.timeout", "cannot be read")
	})
}

func TestAClusterThatIsNotLikeTheLab(t *testing.T) {
	w := newWorld(t)
	w.step("kube-system is closed, and the network comes late", func(w *world) {
		w.apply(denyPolicy("managed", "coordination.k8s.io", "leases",
			"request.namespace != 'kube-system' || !object.metadata.name.startsWith('fluxstrap')"))
		w.awaitAdmission(true, manifest(ref{"coordination.k8s.io/v1", "Lease", "kube-system", "fluxstrap"}, ""))
		w.cluster.CutEgress(true)
		heal := func() { time.AfterFunc(scaled(0, 50*time.Second), func() { w.cluster.CutEgress(false) }) }
		w.healsOnceNamed("cannot connect", heal, w.target("install", "--profile", "minimal", "--verify=false")...).ok()
	})
	w.step("a Lease that no namespace accepts is refused at once", func(w *world) {
		w.apply(denyPolicy("closed", "coordination.k8s.io", "leases", "request.namespace != 'default'"))
		w.awaitAdmission(true, manifest(ref{"coordination.k8s.io/v1", "Lease", "default", "fluxstrap"}, ""))
		head := w.head()
		w.run("install", "--log-level", "debug").exits(3).finds("fail", "cluster.rights", "default/fluxstrap")
		w.expect(w.head() == head, "no commit")
		w.remove(policyBinding("closed"))
	})
	w.step("a webhook that times out on each object's first request", func(w *world) {
		var seen sync.Map
		w.awaitAdmission(false, manifest(ref{"coordination.k8s.io/v1", "Lease", "default", "fluxstrap"}, ""))
		w.stop("source-controller")
		w.interceptAPI(func(rw http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if _, again := seen.LoadOrStore(r.Method+r.URL.String(), true); again || r.Method != http.MethodPatch {
				return false
			}
			http.Error(rw, `failed calling webhook "gate": context deadline exceeded`, http.StatusInternalServerError)
			return true
		})
		w.run("install", "--verify=false").ok()
	})
	w.try("a source that waits for its next try is asked to try again", func(w *world) {
		var requests atomic.Int32
		w.cluster.CutEgress(true)
		w.cluster.OnWrite(func(traffic.Request) {
			if requests.Add(1) == 2 {
				w.cluster.CutEgress(false)
			}
		})
		defer w.cluster.OnWrite(nil)
		w.run("verify", "--probe", "passive", "--timeout", "30s").ok()
	})
	w.step("a kubeconfig with the oidc auth-provider", func(w *world) {
		claims := fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(time.Hour).Unix())
		idToken := "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".c2ln"
		w.interceptAPI(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if r.Header.Get("Authorization") == "Bearer "+idToken {
				r.Header.Set("Authorization", "Bearer "+w.cluster.Config.BearerToken)
			}
			return false
		})
		config := w.write("kubeconfig", "current-context: sso\n"+
			"contexts: [{name: sso, context: {cluster: lab, user: sso}}]\n"+
			"users: [{name: sso, user: {auth-provider: {name: oidc, config: "+
			"{idp-issuer-url: 'https://127.0.0.1:1', client-id: lab, id-token: "+idToken+"}}}}]\n")
		w.with("KUBECONFIG="+config+":"+w.cluster.Kubeconfig).run("verify", "--probe", "passive").ok()
	})
}
