package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// In these stories, the objects are applied with the field manager, labels and annotations of the other tool.
// The tool itself does not run.

func (w *world) applyMarked(manager string, marks, notes labels.Set, objects []*unstructured.Unstructured) {
	w.Helper()
	for _, o := range objects {
		o.SetLabels(labels.Merge(o.GetLabels(), marks))
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), notes))
		w.applyAs(manager, o)
	}
}

func (w *world) helmRecord(name, manifests string) string {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	w.check(json.NewEncoder(zipper).Encode(struct{ Manifest string }{manifests}))
	w.check(zipper.Close())
	return manifest(secret("sh.helm.release.v1."+name+".v1, labels: {owner: helm, status: deployed, name: "+name+"}"),
		"stringData: {release: "+base64.StdEncoding.EncodeToString(zipped.Bytes())+"}")
}

// takenOver checks that no mark is left, and that a change reaches the controllers through Git.
func (w *world) takenOver(marks ...labels.Set) {
	w.Helper()
	for _, r := range []ref{
		namespace(fluxNS), controller(flux.Source), crd("buckets.source.toolkit.fluxcd.io"), source(fluxNS),
		kustomization(fluxNS),
	} {
		found := labels.Merge(w.get(r).GetLabels(), w.get(r).GetAnnotations())
		for _, set := range marks {
			for key := range maps.Keys(set) {
				w.expect(!found.Has(key), "no %s on %s", key, r)
			}
		}
	}
	changed := w.run("install", "--log-level", "debug", "--verify=false").ok()
	changed.want(changed.Plan.Kind == "update", "Flux to apply the change itself")
	w.expect(strings.Contains(fmt.Sprint(w.container(flux.Source).Args), "debug"), "the change to arrive")
}

func TestTakeOver(t *testing.T) {
	w := newWorld(t)
	export := w.exec(w.command(shared.Tools.Flux, "install", "--export", twoControllers), nil).ok().stdout
	w.step("from the Flux Operator", func(w *world) {
		marks := labels.Set{
			flux.ManagedByLabel: "flux-operator", "fluxcd.controlplane.io/name": "flux",
			"fluxcd.controlplane.io/namespace": fluxNS,
		}
		notes := labels.Set{"kustomize.toolkit.fluxcd.io/ssa": "Ignore", "kustomize.toolkit.fluxcd.io/prune": "Disabled"}
		sync := manifest(source(fluxNS), "spec: {interval: 1h, ref: {name: refs/heads/main}, "+
			"secretRef: {name: flux-system}, url: "+w.repo.HTTPSURL()+"}") + child(fluxNS, path)
		const election = "        - --enable-leader-election\n"
		before, after, _ := strings.Cut(export, "  name: kustomize-controller\n  namespace: flux-system\nspec:")
		locked := before + "  name: kustomize-controller\n  namespace: flux-system\nspec:" +
			strings.Replace(after, election, election+"        - --no-remote-bases=true\n", 1)
		w.applyMarked("flux-operator", marks, notes, w.parse(locked+sync))
		w.apply(w.tokenSecret(fluxNS, fluxNS))
		instance := ref{"fluxcd.controlplane.io/v1", "FluxInstance", fluxNS, "flux"}
		w.apply(strings.NewReplacer("example.com", "fluxcd.controlplane.io", "Widget", "FluxInstance", "widgets",
			"fluxinstances").Replace(widgetCRD()) + manifest(instance, ""))
		w.patch(instance, `{"metadata":{"finalizers":["fluxcd.controlplane.io/finalizer"]}}`)
		w.request(source(fluxNS))
		w.awaitObjects(workload("app"))
		kept := w.uidsOf(workload("app"), kustomization(fluxNS), controller(flux.Source))

		w.minimal().refused("flux.foreign", "flux-operator", "Do not delete it yourself")
		w.minimal("--force").refused("flux.takeover", "--no-remote-bases=true", "lockdown: true")
		w.minimal("--force", "--dry-run", "--allow", "flux.takeover").ok()
		w.configured("profile: minimal\nlockdown: true", "--force", "--verify=false").ok().
			plans("delete", "FluxInstance").plans("remove", "flux-operator", "kustomize.toolkit.fluxcd.io/ssa")
		w.expect(w.get(instance) == nil, "the FluxInstance to be gone")
		w.takenOver(marks, notes)
		w.expect(slices.Contains(w.container(flux.Kustomize).Args, "--no-remote-bases=true"), "the lockdown to stay")
		w.expectIntact(kept)
		w.run("uninstall", "--yes").ok()
	})
	w.step("from Helm", func(w *world) {
		w = w.withFiles(nil)
		marks := labels.Set{flux.ManagedByLabel: "Helm", "helm.sh/chart": "flux2-2.18.0"}
		notes := labels.Set{"meta.helm.sh/release-name": "flux2", "meta.helm.sh/release-namespace": fluxNS}
		w.applyMarked("helm", marks, notes, w.parse(export)[1:]) // the namespace is not part of the chart
		w.minimal().refused("flux.foreign", "Helm", "Do not run helm uninstall")
		w.run("uninstall", "--yes").refused("flux.foreign")

		database := manifest(ref{"apps/v1", "StatefulSet", "default", "db"}, "")
		w.apply(w.helmRecord("flux2", export+database) + w.helmRecord("other", ""))
		w.minimal("--force").refused("flux.takeover", "StatefulSet/default/db")
		w.apply(w.helmRecord("flux2", export))
		w.with("FLUXSTRAP_FORCE=true").minimal().refused("flux.foreign").says("FLUXSTRAP_FORCE is ignored")
		w.minimal("--allow", "flux.foreign").refused("flux.foreign")
		w.configured("profile: minimal\nallow: [flux.foreign]").refused("flux.foreign")
		w.minimal("--force", "--verify=false").ok().plans("delete", "sh.helm.release.v1.flux2.v1")
		w.expect(w.get(secret("sh.helm.release.v1.flux2.v1")) == nil && w.get(secret("sh.helm.release.v1.other.v1")) != nil,
			"only Flux's record to be gone")
		w.takenOver(marks, notes)
	})
}
