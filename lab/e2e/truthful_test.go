package e2e

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

func TestARunSaysWhetherFluxIsSyncing(t *testing.T) {
	// With this interval, Flux fetches only when a step asks for it.
	w := newWorld(t).installed("--interval", "1h")

	w.try("a live field that changes the sync is drift, and its field manager is named", func(w *world) {
		w.check(w.repo.Tag(w.Context(), "v1", w.branch()))
		w.patchAs("release-bot", source(fluxNS), `{"spec":{"ref":{"tag":"v1"}}}`)
		defer w.patch(source(fluxNS), `{"spec":{"ref":{"tag":null}}}`)
		w.reconcileNow(source(fluxNS))
		w.run("doctor").named("flux.drift", "ref.tag", "release-bot")
		w.run("verify", "--timeout", "20s").named("flux.drift", "ref.tag", "release-bot")
		w.run("install", "--timeout", "20s").ok().plans("update", "loses spec.ref.tag")
		w.expect(w.field(source(fluxNS), "spec.ref.tag") == "", "the pin to be gone")
	})
	w.tryAndRevert("a force-push that removes the commit of the run is a failure", func(w *world) {
		before := w.head()
		var forcePush sync.Once
		w.host.OnWrite(func(write traffic.Request) {
			if isPush(write) {
				forcePush.Do(func() {
					w.check(w.repo.ForcePush(w.Context(), w.branch(), before))
					w.commit(files{"README.md": "# The history was rewritten.\n"})
				})
			}
		})
		defer w.host.OnWrite(nil)
		w.configured("lockdown: true", "--verify=false", "--timeout", "20s").named("sync.fetch")
	})
	runsThatAreCutShort(w)
	w.step("uninstall finishes after the interrupt", func(w *world) {
		w.run(w.target("uninstall", "--yes")...).ok()
	})
	restoresThatFollowAnotherBranch(w)
}

// interruptDuring sends an interrupt while the server has not yet carried out the first write that matches.
// It fails the test if the command cancels that write.
func (w *world) interruptDuring(server *traffic.Recorder, matches func(*http.Request) bool, args ...string) *result {
	w.Helper()
	var sent, cancelled atomic.Bool
	process := make(chan *os.Process, 1)
	server.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
			if matches(r) && !sent.Swap(true) {
				_ = (<-process).Signal(os.Interrupt) // The exit code shows whether it arrived.
				select {
				case <-r.Context().Done():
					cancelled.Store(true)
				case <-time.After(500 * time.Millisecond): // The server is slow, and the client still waits.
				}
			}
			next.ServeHTTP(to, r)
		})
	})
	defer server.Intercept(nil)
	r := w.exec(w.command(binary, args...), func(p *os.Process) { process <- p }).exits(130)
	return r.want(!cancelled.Load(), "the write that was under way to finish")
}

func createsSourceController(_ int, write traffic.Request) bool {
	return strings.HasSuffix(write.Path, "/deployments/source-controller")
}

func runsThatAreCutShort(w *world) {
	// A repair that also commits must suspend the root Kustomization, or Flux would undo the repair.
	cutRepairShort := func(w *world, signal os.Signal, logLevel string) *result {
		w.Helper()
		w.remove(controller("source-controller"))
		return w.signalAt(w.command(binary, "install", "--log-level", logLevel), signal, createsSourceController)
	}
	finishRepair := func(w *world, logLevel string) {
		w.Helper()
		w.run("install", "--log-level", logLevel, "--verify=false").ok()
		w.expect(!w.rootIsSuspended(), "the root Kustomization to be resumed")
		w.hasArgs("source-controller", "--log-level="+logLevel)
	}

	w.tryAndRevert("an interrupt lets a push finish, and reports it", func(w *world) {
		pushes := func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/git-receive-pack") }
		before := w.head()
		r := w.interruptDuring(&w.host.Recorder, pushes, "install", "--interval", "2h")
		r.want(w.head() != before, "a new commit").says(w.head()[:7])
	})
	w.try("an interrupted repair resumes the root Kustomization, or says that it is suspended", func(w *world) {
		r := cutRepairShort(w, os.Interrupt, "debug").exits(130)
		if w.rootIsSuspended() {
			r.says("suspended")
			w.run("doctor").named("sync.suspended")
			w.run("verify").named("sync.suspended")
		}
	})
	w.step("the next install finishes that repair", func(w *world) { finishRepair(w, "debug") })

	w.try("after a killed repair, a suspension by a person is never lifted", func(w *world) {
		flux := func(verb string) {
			w.Helper()
			w.exec(w.command(shared.Tools.Flux, verb, "kustomization", fluxNS, "--timeout=60s"), nil).ok()
		}
		cutRepairShort(w, os.Kill, "error")
		w.expireLeases()
		w.expect(w.rootIsSuspended(), "the killed run to leave the root Kustomization suspended")
		w.try("doctor and verify report the suspension", func(w *world) {
			w.run("doctor").named("sync.suspended")
			w.run("verify", "--timeout", "20s").named("sync.suspended")
		})
		w.await("source-controller to fetch the commit", func() bool {
			return strings.HasSuffix(w.field(source(fluxNS), "status.artifact.revision"), w.head())
		})
		flux("resume")
		flux("suspend")
		defer w.patch(kustomization(fluxNS), `{"spec":{"suspend":null}}`)
		w.run("install", "--verify=false").refused("sync.suspended")
		w.expect(w.rootIsSuspended(), "the root Kustomization to stay suspended")
	})

	w.try("an interrupted uninstall does not hide that it suspended the root Kustomization", func(w *world) {
		firstChange := func(r *http.Request) bool {
			return r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/kustomizations/"+fluxNS) &&
				!r.URL.Query().Has("dryRun")
		}
		r := w.interruptDuring(&w.cluster.Recorder, firstChange, "uninstall", "--yes")
		if w.rootIsSuspended() {
			r.says("suspended").want(!strings.Contains(r.stdout+r.stderr, "Nothing was changed"), "no such claim")
		}
	})
}

// restoresThatFollowAnotherBranch needs a cluster without Flux, and the files of Flux in Git.
func restoresThatFollowAnotherBranch(w *world) {
	w.commit(patched("GitRepository", fluxNS, set("/spec/ref/branch", `"dev"`)))
	w.commitOn("dev", files{path + "/preview.yaml": configMap("preview")})
	restore := []string{"--branch", "main", "--timeout", "30s"}

	w.try("a restore that must commit is refused if a patch makes the source follow another branch", func(w *world) {
		w.install(append(restore, "--interval", "3h", "--dry-run")...).refused("sync.target", "dev")
	})
	w.try("a restore without a commit sends the probe to the branch that the source follows", func(w *world) {
		mainBefore := w.head()
		devBefore := must(w.repo.Head(w.Context(), "dev"))(w)
		w.install(restore...).probed("commit").finds("warn", "sync.target", "dev")
		w.expect(w.head() == mainBefore, "no commit on main")
		w.expect(must(w.repo.Head(w.Context(), "dev"))(w) != devBefore, "the probe on dev")
		w.expect(w.get(workload("preview")) != nil, "the workload of dev")
		w.install(restore...).unchanged()
		w.install(append(restore, "--interval", "3h")...).refused("sync.target", "dev")
	})
}
