package e2e

import (
	"context"
	"encoding/base64"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

func (w *world) awaitCrash(name string) {
	w.Helper()
	w.await(name+" to crash", func() bool {
		return slices.ContainsFunc(w.pods(fluxNS), func(p corev1.Pod) bool {
			return p.Labels["app"] == name && len(p.Status.ContainerStatuses) > 0 && p.Status.ContainerStatuses[0].RestartCount >= 2
		})
	})
}

// loseCRD leaves source-controller in a crash loop.
func (w *world) loseCRD() {
	w.Helper()
	w.remove(crd("helmcharts.source.toolkit.fluxcd.io"))
	w.check(w.cluster.Kill("source-controller"))
	w.awaitCrash("source-controller")
}

func (w *world) setSecret(key, value string) {
	w.patch(secret(fluxNS), `{"data":{"`+key+`":"`+base64.StdEncoding.EncodeToString([]byte(value))+`"}}`)
}

func TestOneRunRepairsIt(t *testing.T) {
	w := newWorld(t).installed()
	app := w.uid(workload("app"))
	repair := func(w *world) *result {
		w.Helper()
		r := w.run("install", "--verify=false").ok()
		w.expect(len(w.keys()) == 1 && w.uid(workload("app")) == app, "one key, and the same workload")
		return r
	}
	w.step("a missing CRD", func(w *world) {
		w.loseCRD()
		w.run("doctor").named("crd.present", "source-controller", "helmcharts.source.toolkit.fluxcd.io").wroteNothing()
		w.run("verify").named("crd.present", "source-controller crashes", "helmcharts.source.toolkit.fluxcd.io")
		repair(w).plans("create", "helmcharts").plans("restart", "source-controller")
	})
	w.step("a CRD older than its controller", func(w *world) {
		buckets := w.get(crd("buckets.source.toolkit.fluxcd.io"))
		version := buckets.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)
		version["served"] = false
		w.check(w.cluster.Client.Update(w.Context(), buckets))
		w.run("doctor").named("crd.present", "buckets")
		repair(w).plans("update", "buckets")
	})
	w.step("a controller deleted, and one scaled down", func(w *world) {
		w.remove(controller("source-controller"))
		w.stop("kustomize-controller")
		w.run("doctor").named("controller.running", "source-controller").named("controller.running", "scaled to zero").finds("warn", "flux.drift")
		w.run("install", "--dry-run", "--exit-code").exits(6)
		repair(w)
	})
	w.step("a patch that stopped source-controller, and is reverted in Git", func(w *world) {
		w.commit(patched("Deployment", "source-controller", set("/spec/template/spec/nodeSelector/pool", `"none"`)))
		w.request(source(fluxNS))
		w.await("the patch to take", func() bool {
			d := w.deployment("source-controller")
			return len(d.Spec.Template.Spec.NodeSelector) == 2 && d.Status.AvailableReplicas == 0
		})
		w.commit(fluxKustomization(""))
		repair(w).plans("update", "source-controller")
	})
	w.step("a revoked key", func(w *world) {
		w.revokeKeys()
		w.run("doctor").named("credential.usable", "rejects")
		w.run("verify", "--probe", "passive").named("sync.fetch", "rejects the cluster's credential")
		repair(w).plans("create", "deploy key")
	})
	w.step("another repository's key", func(w *world) {
		other := must(w.host.CreateRepo(w.Context(), githost.RepoOptions{Name: "other"}))(w)
		_, public := w.sshKey("other")
		must(other.AddKey(w.Context(), githost.Key{Title: "theirs", Key: public, ReadOnly: true}))(w)
		w.setSecret("identity", w.read("other"))
		repair(w)
		w.expect(len(must(other.Keys(w.Context()))(w)) == 1, "the other repository to keep its key")
	})
	w.step("a deleted Secret", func(w *world) {
		w.remove(secret(fluxNS))
		repair(w).plans("delete", "deploy key")
	})
	w.step("a changed host key, which no scan may replace", func(w *world) {
		_, public := w.sshKey("old-host")
		w.setSecret("known_hosts", "["+strings.Replace(w.host.SSHHostname, ":", "]:", 1)+" "+public)
		w.run("verify", "--probe", "passive").named("sync.fetch", "known_hosts")
		w.host.HideHostKeys(true)
		w.run("install").refused("credential.host-key", "another key", "SHA256:")
		w.write(".ssh/known_hosts", w.host.KnownHosts())
		before := w.keys()
		repair(w).finds("warn", "credential.host-key", "has changed")
		w.expect(slices.Equal(before, w.keys()), "the deploy key to stay")
		w.host.HideHostKeys(false)
	})
	w.step("a deletion that waits for a controller", func(w *world) {
		w.apply(child("legacy", "legacy"))
		w.commit(files{"legacy/db.yaml": configMap("db")})
		w.sync()
		w.await("the workload", func() bool { return w.field(kustomization("legacy"), "status.inventory") != "" })
		w.stop("kustomize-controller")
		w.check(w.cluster.Client.Delete(w.Context(), kustomization("legacy").object()))
		w.run("install").refused("sync.deleting", "flux-system/legacy", "ConfigMap/default/db")
		w.patch(kustomization("legacy"), `{"metadata":{"finalizers":null}}`)
		repair(w)
		w.expect(w.get(workload("db")) != nil, "the workload to stay")
		w.syncs()
	})
	w.try("rotation fails no fetch", func(w *world) {
		before := w.keys()
		fetches, failures := w.fetchingThrough(func() {
			for range scaled(2, 12) {
				w.run("rotate", "--verify=false", "--ssh-key-algorithm", "ed25519").ok()
			}
		})
		w.expect(fetches >= 4 && len(failures) == 0, "fetches all through, and none to fail: %d, %v", fetches, failures)
		w.expect(len(w.keys()) == 1 && w.keys()[0].Key != before[0].Key && strings.HasPrefix(w.keys()[0].Key, "ssh-ed25519"), "one new key")
	})
	w.step("a rotation that the cluster cannot prove is taken back", func(w *world) {
		keys, data := w.keys(), w.field(secret(fluxNS), "data")
		w.cluster.CutEgress(true)
		w.run("rotate", "--timeout", "3s").named("sync.fetch")
		w.cluster.CutEgress(false)
		w.expect(slices.Equal(keys, w.keys()) && data == w.field(secret(fluxNS), "data"), "the old credential, and only that")
	})
	w.step("a CRD or the namespace stuck in deletion", func(w *world) {
		held := ref{"source.toolkit.fluxcd.io/v1", "Bucket", fluxNS, "held"}
		w.stop("kustomize-controller")
		w.stop("source-controller") // which would write its own finalizer over ours
		w.apply(manifest(held, "spec: {interval: 1h, bucketName: b, endpoint: 127.0.0.1, suspend: true}"))
		w.patch(held, `{"metadata":{"finalizers":["example.com/hold"]}}`)
		w.check(w.cluster.Client.Delete(w.Context(), crd("buckets.source.toolkit.fluxcd.io").object()))
		w.run("install").refused("cluster.terminating", "buckets", "Bucket/flux-system/held", "example.com/hold")
		w.check(w.cluster.Client.Delete(w.Context(), namespace(fluxNS).object()))
		w.install().refused("cluster.terminating", "namespace flux-system", "finalizer")
	})
}

// fetchingThrough forces one fetch after another while do runs, and returns how many there were and the failures.
func (w *world) fetchingThrough(do func()) (fetches int, failures []string) {
	started := time.Now()
	ctx, stop := context.WithCancel(w.Context())
	var forcing sync.WaitGroup
	forcing.Go(func() {
		for ; ctx.Err() == nil; fetches++ {
			before := w.field(source(fluxNS), "status.lastHandledReconcileAt")
			w.request(source(fluxNS))
			w.await("a fetch", func() bool { return w.field(source(fluxNS), "status.lastHandledReconcileAt") != before })
		}
	})
	func() {
		defer forcing.Wait()
		defer stop()
		do()
	}()

	// A failure between two looks at the status still leaves its event.
	var events corev1.EventList
	w.check(w.cluster.Client.List(w.Context(), &events))
	for _, e := range events.Items {
		if e.Type == corev1.EventTypeWarning && e.InvolvedObject.Kind == "GitRepository" && e.LastTimestamp.After(started) {
			failures = append(failures, e.Message)
		}
	}
	return fetches, failures
}

func TestRescue(t *testing.T) {
	w := newWorld(t, cluster.SmallBusyNode())
	w.check(shared.Botch(w.Context(), w.cluster, w.repo, path))
	w.expect(slices.ContainsFunc(w.pods(fluxNS), func(p corev1.Pod) bool { return p.Spec.NodeName == "" }), "some controllers to be Pending")
	w.run("doctor").named("crd.present", "source-controller crashes").named("controller.schedule", "Insufficient cpu")

	w.run("install", "--profile", "minimal").probed("commit")
	w.expect(w.get(workload("app")) != nil && w.field(source(fluxNS), "spec.url") == w.repo.SSHURL(), "the workload, over SSH")
	w.expect(len(w.pods(fluxNS)) == 2 && w.get(controller("helm-controller")) == nil, "two controllers")
	w.await("the dropped CRDs to go", func() bool { return w.get(crd("imagepolicies.image.toolkit.fluxcd.io")) == nil })
	w.expect(len(w.pods("kube-system")) == len(cluster.SmallBusyNode().Fillers), "no pod to be evicted")
	w.run("install", "--profile", "minimal").unchanged()
}

func TestAFluxThatIsNotOurs(t *testing.T) {
	w := newWorld(t)
	export := w.exec(w.command(shared.Tools.Flux, "install", "--export", twoControllers, "-n", "gitops"), nil).ok().stdout
	w.step("built by the path from elsewhere, under other names", func(w *world) {
		w.commit(files{
			"base/flux/install.yaml":       export,
			"base/flux/sync.yaml":          strings.ReplaceAll(manifest(source("fleet"), "spec: {interval: 1h, ref: {branch: main}, secretRef: {name: git}, url: "+w.repo.HTTPSURL()+"}")+strings.Replace(child("cluster", path), "name: flux-system}", "name: fleet}", 1), fluxNS, "gitops"),
			"base/flux/kustomization.yaml": "resources: [install.yaml, sync.yaml]\n",
			path + "/kustomization.yaml":   "resources: [../../base/flux, app.yaml]\n",
		})
		w.minimal().refused("flux.duplicate", "base/flux/install.yaml")
	})
	w.apply(export + w.tokenSecret("gitops", "git") + w.files()["base/flux/sync.yaml"])
	w.await("the workload", func() bool { return w.get(workload("app")) != nil })
	w.step("in another namespace", func(w *world) {
		w.withFiles(nil).minimal().refused("flux.foreign", "--namespace gitops")
		w.run("install", "-n", "gitops").refused("flux.duplicate")
		w.run("doctor", "-n", "gitops").ok().finds("pass", "sync.apply").finds("pass", "flux.drift")
		w.with("FLUX_SYSTEM_NAMESPACE=gitops").run("verify").probed("branch", "Git has no")
		w.tidy()
	})
}

func (w *world) tokenSecret(namespace, name string) string {
	ca := base64.StdEncoding.EncodeToString(must(os.ReadFile(w.host.CAFile))(w))
	return manifest(ref{"v1", "Secret", namespace, name}, "stringData: {username: git, password: "+w.host.Token+"}\ndata: {ca.crt: "+ca+"}")
}
