package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/egress"
	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// early wants a cause that ended the wait by itself, and not with the timeout.
func (r *result) early(id string, phrases ...string) *result {
	r.Helper()
	return r.named(id, phrases...).want(!strings.Contains(r.stdout, "within 5m"), "no timeout")
}

// failsWith makes the cluster's copy of the source report an error that the lab's network cannot produce.
func (w *world) failsWith(message string) *result {
	w.Helper()
	w.check(w.cluster.Freeze("source-controller"))
	defer func() { w.check(w.cluster.Thaw("source-controller")) }()
	w.cluster.OnWrite(func(traffic.Request) {
		o := w.get(source(fluxNS))
		status := fmt.Sprintf(`{"status":{"lastHandledReconcileAt":%q,"conditions":[{"type":"Ready","status":"False","reason":"GitOperationFailed","message":%q,"lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`,
			o.GetAnnotations()["reconcile.fluxcd.io/requestedAt"], message)
		w.check(w.cluster.Client.Status().Patch(w.Context(), o, client.RawPatch(types.MergePatchType, []byte(status))))
	})
	defer w.cluster.OnWrite(nil)
	return w.run("verify", "--probe", "passive", "--timeout", "2s")
}

func TestPodsThatDoNotStart(t *testing.T) {
	w := newWorld(t)
	for _, c := range []struct {
		name   string
		script cluster.Script
		id     string
		says   []string
	}{
		{"ImagePullBackOff", cluster.ImagePullBackOff(), "controller.image", []string{"helm-controller", "not found", "--registry"}},
		{"OOMKilled", cluster.OOMKilled(), "controller.crash", []string{"OOMKilled", "limit"}},
		{"a crash loop", cluster.Crash("starting\nunknown flag: \x1b[31m--frobnicate\n"), "controller.crash", []string{"unknown flag: --frobnicate"}},
		{"a crash loop with an empty log", cluster.Crash(""), "controller.crash", []string{"log is empty", "probably"}},
	} {
		w.step(c.name, func(w *world) {
			w.cluster.ScriptPods("helm-controller", c.script)
			w.install("--verify=false").early(c.id, c.says...)
		})
	}
	w.step("probes that time out", func(w *world) {
		w.cluster.ScriptPods("helm-controller", cluster.ProbeFailure("Get \"http://pod:9440/readyz\": context deadline exceeded"))
		w.run("install", "--timeout", "4s").named("controller.probe", "NetworkPolicy", "probably").says("this may be temporary")
	})
	w.step("one failed pull is ridden out", func(w *world) {
		w.cluster.ScriptPods("helm-controller", cluster.ImagePullTimeout())
		w.remove(controller("helm-controller")) // with the events of the steps before
		w.healsOnceNamed("cannot pull", func() { w.cluster.UnscriptPods("helm-controller") }, "install").ok()
	})
	w.step("a policy on pods: refused where it can be asked, and else named", func(w *world) {
		w.apply(denyPolicy("pods", "", "pods", "!object.spec.containers[0].image.contains('image-')&&!('--log-level=debug' in object.spec.containers[0].args)"))
		w.awaitAdmission(true, manifest(ref{"v1", "Pod", "default", "x"}, "spec: {containers: [{name: c, image: image-x, args: []}]}"))
		w.run("install", "--log-level", "debug").refused("cluster.admission", "Pod/flux-system/", "house rules")
		w.run("install", "--profile", "full").early("controller.create", "image-", "house rules").finds("unknown", "cluster.admission")
		w.remove(policyBinding("pods"))
		w.run("install", "--profile", "standard", "--verify=false").ok()
	})
	w.step("a pod that no node takes, in the scheduler's words", func(w *world) {
		w.commit(patched("Deployment", "helm-controller", set("/spec/template/spec/containers/0/resources", `{"requests": {"cpu": "100"}}`)))
		w.run("install", "--allow", "capacity.fit", "--timeout", "15s").
			named("controller.schedule", "helm-controller", "Insufficient cpu").says("this may be temporary")
	})
	w.step("a control plane that dies while we wait", func(w *world) {
		w.commit(fluxKustomization(""))
		w.check(w.cluster.StopScheduler(w.Context()))
		w.run("install", "--log-level", "error", "--allow", "cluster.control-plane").early("cluster.control-plane", "kube-scheduler")
		w.check(w.cluster.StopControllerManager(w.Context()))
		w.run("install", "--log-level", "info", "--allow", "cluster.control-plane").early("cluster.control-plane", "kube-controller-manager")
	})
}

// healsOnceNamed runs a command, and calls heal when it has named a cause and is still waiting.
func (w *world) healsOnceNamed(cause string, heal func(), args ...string) *result {
	w.Helper()
	w.onProgress = func(line string) {
		if strings.Contains(line, cause) && strings.Contains(line, "may be temporary") {
			heal()
		}
	}
	defer func() { w.onProgress = nil }()
	return w.run(args...).says(cause)
}

func TestANetworkThatDoesNotCarry(t *testing.T) {
	w := newWorld(t)
	usual := strings.Replace(w.host.SSHHostname, "127.0.0.1", "localhost", 1)
	w = w.with("FLUXSTRAP_SSH_HOSTNAME=" + usual)
	w.step("the cluster cannot reach SSH, and the other way in works", func(w *world) {
		w.cluster.CutEgress(true)
		w.minimal("--timeout", "20s").
			named("sync.fetch", "cannot connect to "+usual, "--ssh-hostname", "--auth token").
			says("this may be temporary")
		w.run("install", "--auth", "token", "--verify=false").ok()
		w.cluster.CutEgress(false)
		w.expect(len(w.keys()) == 0, "the unused key to go")
	})
	w.step("a workstation that reaches no SSH lets the cluster test the key", func(w *world) {
		nowhere := must(egress.Start(func(string, int) (int, bool) { return 0, false }))(w)
		defer nowhere.Close()
		w.with("ALL_PROXY="+nowhere.URL()).run("install", "--auth", "deploy-key", "--verify=false").ok().says("the cluster will test the key")
	})
	w.step("another SSH address is a change that the next run carries", func(w *world) {
		w.run("install", "--ssh-hostname", w.host.SSHHostname, "--verify=false").ok()
		w.expect(w.field(source(fluxNS), "spec.url") == w.repo.SSHURL() && len(w.keys()) == 1, "the new address, and one key")
	})
	w.try("what only a real network says", func(w *world) {
		w.failsWith("dial tcp: lookup git.example.com on 10.96.0.10:53: no such host").named("sync.fetch", "cannot resolve", "DNS")
		w.failsWith("proxyconnect tcp: connection refused").named("sync.fetch", "proxy")
		w.failsWith("x509: certificate is valid for *.corp.example, not git.example.com").named("sync.fetch", "search domain", "likely")
	})
	w.step("kustomize-controller cannot download", func(w *world) {
		w.cluster.CutStorage(true)
		w.run("verify", "--probe", "passive", "--timeout", "15s").
			named("sync.artifact", "cannot download the artifact from source-controller")
		w.cluster.CutStorage(false)
		w.run("verify", "--probe", "passive").ok()
	})
}

func TestPassingFaultsAreRiddenOut(t *testing.T) {
	w := newWorld(t)
	w.step("5xx, a rate limit, a lost answer, a dropped watch, and others' pushes", func(w *world) {
		var seen sync.Map
		var pushes, watches atomic.Int32
		w.host.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				_, again := seen.LoadOrStore(r.Method+r.URL.String(), true)
				switch push := strings.HasSuffix(r.URL.Path, "/git-receive-pack"); {
				case push && pushes.Add(1) == 1: // lost to a commit elsewhere
					w.commit(files{"README.md": "# theirs\n"})
				case push && pushes.Load() == 2: // lost to one in the cluster's path
					w.commit(files{path + "/theirs.yaml": configMap("theirs")})
				case push && pushes.Load() == 3, !again && r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/keys"):
					next.ServeHTTP(httptest.NewRecorder(), r)
					rw.WriteHeader(http.StatusBadGateway)
					return
				case !again && strings.HasSuffix(r.URL.Path, "/keys"):
					rw.Header().Set("Retry-After", "1")
					rw.WriteHeader(http.StatusForbidden)
					return
				case !again && !push:
					rw.WriteHeader(http.StatusServiceUnavailable)
					return
				}
				next.ServeHTTP(rw, r)
			})
		})
		w.cluster.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("watch") && watches.Add(1) <= 12 {
					ctx, cancel := context.WithTimeout(r.Context(), 300*time.Millisecond)
					defer cancel()
					r = r.WithContext(ctx)
				}
				next.ServeHTTP(rw, r)
			})
		})
		defer w.host.Intercept(nil)
		defer w.cluster.Intercept(nil)
		w.minimal().probed("commit").says("planning again")
		w.expect(w.files()["README.md"] == "# theirs\n" && w.get(workload("theirs")) != nil, "no commit to be lost")
		w.finished(1)
	})
	w.try("a later commit than ours counts", func(w *world) {
		w.host.OnWrite(func(write traffic.Request) {
			if isPush(write) {
				w.commit(files{"README.md": w.head()})
			}
		})
		defer w.host.OnWrite(nil)
		w.run("install", "--interval", "5m").probed("commit")
	})
	w.try("a controller that restarts", func(w *world) {
		var once sync.Once
		w.host.OnWrite(func(traffic.Request) { once.Do(func() { w.check(w.cluster.Kill("source-controller")) }) })
		defer w.host.OnWrite(nil)
		w.run("verify").probed("commit")
	})
	w.step("a fresh key that is refused at first", func(w *world) {
		var once sync.Once
		var fresh githost.Key
		w.cluster.OnWrite(func(write traffic.Request) {
			if strings.Contains(write.Path, "/secrets/") {
				once.Do(func() { fresh = w.keys()[1]; w.check(w.repo.DeleteKey(w.Context(), fresh.ID)) })
			}
		})
		defer w.cluster.OnWrite(nil)
		w.healsOnceNamed("rejects the cluster's new credential", func() { must(w.repo.AddKey(w.Context(), fresh))(w) }, "rotate", "--verify=false").ok()
	})
}

func TestTwoInstallsAtOnce(t *testing.T) {
	w := newWorld(t)
	neighbour := w.onCluster(cluster.Options{})
	others := []*exec.Cmd{
		w.command(binary, w.target("install", "--profile", "minimal")...),
		neighbour.command(binary, w.target("install", "--profile", "minimal", "--path", "clusters/neighbour")...),
	}
	outputs := make([]strings.Builder, len(others))
	for i, other := range others {
		other.Stdout, other.Stderr = &outputs[i], &outputs[i]
		w.check(other.Start())
	}
	w.minimal().ok()
	for i, other := range others {
		w.expect(other.Wait() == nil, "every run to succeed:\n%s", &outputs[i])
	}
	w.expect(w.files()["clusters/neighbour/flux-system/gotk-sync.yaml"] != "", "both clusters' commits")
	w.finished(2)
}
