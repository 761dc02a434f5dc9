package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	labrelease "github.com/fluxstrap/fluxstrap/lab/release"
)

const greeterTemplate = `apiVersion: v1
kind: ConfigMap
metadata: {name: greeter, namespace: default}
data: {greeting: {{ .Values.greeting | quote }}}
`

// greeterFiles are a chart of one ConfigMap, and the HelmRelease that installs it from the repository.
func greeterFiles(greeting string) files {
	return files{
		"charts/greeter/Chart.yaml":             "apiVersion: v2\nname: greeter\nversion: 0.1.0\n",
		"charts/greeter/templates/greeter.yaml": greeterTemplate,
		path + "/greeter.yaml": manifest(helmRelease(), `spec:
  interval: 1h
  chart: {spec: {chart: ./charts/greeter, sourceRef: {kind: GitRepository, name: flux-system}}}
  values: {greeting: `+greeting+`}`),
	}
}

func TestEachCommandAtARealPace(t *testing.T) {
	onlyInLongRun(t, "it takes minutes")
	t.Parallel()
	pace := cluster.RealPace()
	w := (&world{TB: t}).onCluster(cluster.Options{Pace: pace}).withFiles(greeterFiles("hello"))
	w.step("install", func(w *world) {
		w.install("--profile", "standard", "--version", labrelease.Old).probed("commit")
		w.expectPullsInTurn(4, pace.Pull)
		for _, name := range []string{"source-controller", "kustomize-controller", "helm-controller"} {
			lease := ref{"coordination.k8s.io/v1", "Lease", fluxNS, name + "-leader-election"}
			w.await(name+" to lead", func() bool { return w.get(lease) != nil })
		}
		w.awaitGreeting("hello")
	})
	release := w.uid(workload("greeter"))
	w.step("upgrade", func(w *world) {
		before := w.container("helm-controller").Image
		w.run("install", "--version", labrelease.Default).probed("commit")
		w.expect(w.container("helm-controller").Image != before, "a newer image than %s", before)
		w.changeGreeting("upgraded")
	})
	w.step("repair a deleted controller, a revoked key and a killed leader", func(w *world) {
		w.revokeKeys()
		w.check(w.cluster.Kill("kustomize-controller"))
		w.remove(controller("source-controller"))
		w.run("install").ok().plans("create", "deploy key").plans("create", "source-controller")
		w.changeGreeting("repaired")
	})
	w.step("rotate", func(w *world) {
		before := w.keys()
		w.run("rotate").ok()
		after := w.keys()
		w.expect(len(after) == 1 && !slices.Equal(before, after), "one new key, but saw %v", after)
		w.changeGreeting("rotated")
	})
	w.step("a controller waits for the Secret and the ConfigMap of its environment variables", func(w *world) {
		w.tuneHelmControllerFromObjects()
		w.changeGreeting("tuned")
	})
	w.step("verify", func(w *world) {
		w.run("verify", "--all").probed("commit")
		w.run("doctor").ok().wroteNothing()
		w.run("install").unchanged()
		w.tidy()
		w.expect(w.uid(workload("greeter")) == release, "the release never to be installed a second time")
	})
}

// expectPullsInTurn wants the images to have arrived one after the other.
func (w *world) expectPullsInTurn(images int, each time.Duration) {
	w.Helper()
	pulling, pulled := w.eventsWithReason("Pulling"), w.eventsWithReason("Pulled")
	w.expect(len(pulling) == images && len(pulled) == images, "%d pulls, but saw %v", images, pulling)
	slices.SortFunc(pulled, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	// Events have whole seconds, and a busy machine may record the first one late.
	span := pulled[images-1].LastTimestamp.Sub(pulled[0].LastTimestamp.Time)
	w.expect(span > time.Duration(images-2)*each, "one pull at a time, but all ended within %s", span)
}

func (w *world) awaitGreeting(greeting string) {
	w.Helper()
	w.await("helm-controller to apply the greeting "+greeting, func() bool {
		return w.get(workload("greeter")) != nil && w.field(workload("greeter"), "data.greeting") == greeting
	})
	w.awaitReady(helmRelease(), "True")
}

// changeGreeting proves, without fluxstrap, that a commit passes through all three real controllers.
func (w *world) changeGreeting(greeting string) {
	w.Helper()
	w.commit(greeterFiles(greeting))
	w.sync()
	w.awaitGreeting(greeting)
}

// tuneHelmControllerFromObjects adds two numeric flags, on which helm-controller exits unless they are expanded.
func (w *world) tuneHelmControllerFromObjects() {
	w.Helper()
	const container = "/spec/template/spec/containers/0"
	const workers = `{"name": "WORKERS", "valueFrom": {"secretKeyRef": {"name": "tuning", "key": "count"}}}`
	w.commit(patched("Deployment", "helm-controller", fmt.Sprintf("%s, %s, %s, %s",
		set(container+"/envFrom", `[{"configMapRef": {"name": "tuning"}}]`),
		set(container+"/env/-", workers),
		set(container+"/args/-", `"--concurrent=$(WORKERS)"`),
		set(container+"/args/-", `"--http-retry=$(RETRIES)"`))))
	w.request(source(fluxNS))
	w.await("the new pod to wait for its ConfigMap", func() bool {
		return slices.ContainsFunc(w.eventsWithReason("Failed"), func(event corev1.Event) bool {
			return event.Message == `Error: configmap "tuning" not found`
		})
	})
	w.apply(manifest(secret("tuning"), `stringData: {count: "2"}`) +
		manifest(ref{"v1", "ConfigMap", fluxNS, "tuning"}, `data: {RETRIES: "9"}`))
	w.run("verify").ok()
}
