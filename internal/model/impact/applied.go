package impact

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// applied is a Cluster that contains the objects of one commit, and nothing else.
type applied struct {
	objects map[object.ObjMetadata]*unstructured.Unstructured
	all     []*unstructured.Unstructured
}

// Apply returns the cluster that Flux would make of a tree. It lets Deletions compare two commits.
func Apply(tree *scan.Result) Before {
	a := &applied{objects: map[object.ObjMetadata]*unstructured.Unstructured{}}
	before := Before{Cluster: a, imagined: true}
	definitions, charts := tree.Definitions(), tree.Charts()
	operatorRuns := appliesInstance(tree, charts)
	for _, b := range tree.Builds() {
		ks := b.Kustomization.DeepCopy()
		ks.Status.Inventory = &kustomizev1.ResourceInventory{}
		owner := labels.Set{ownerNameKey: ks.Name, ownerNamespaceKey: ks.Namespace}
		for _, o := range b.Objects {
			if strings.Contains(o.GetNamespace()+o.GetName(), "${") {
				continue
			}
			live := o.DeepCopy()
			live.SetLabels(labels.Merge(live.GetLabels(), owner))
			crds := definitions[live.GroupVersionKind().GroupKind()]
			if crds != nil && crds[0].Field("spec.scope") == "Cluster" {
				live.SetNamespace("")
			}
			id := object.UnstructuredToObjMetadata(live)
			entry := kustomizev1.ResourceRef{ID: id.String(), Version: live.GroupVersionKind().Version}
			ks.Status.Inventory.Entries = append(ks.Status.Inventory.Entries, entry)
			if a.objects[id] != nil {
				continue
			}
			a.objects[id] = live
			a.all = append(a.all, live)
			if operatorRuns && isPartOfFlux(tree, o) {
				// The Flux Operator has taken these over, and marks them so that kustomize-controller leaves them.
				live.SetAnnotations(labels.Merge(live.GetAnnotations(), labels.Set{ssaKey: kustomizev1.IgnoreValue}))
			}
			if chart, isRelease := charts[o.Ref()]; isRelease && id.GroupKind == helmReleaseKind {
				a.install(live, tree.RenderingOf(o.Ref()))
				before.Releases = append(before.Releases, Release{scan.Object{Unstructured: live}, chart})
			}
		}
		before.Kustomizations = append(before.Kustomizations, ks)
	}
	return before
}

// install adds the objects of a release, if they are all known and its uninstall does nothing but delete them.
// A HelmRelease with an inventory is judged by the objects in that.
func (a *applied) install(release *unstructured.Unstructured, r *scan.Rendering) {
	if r == nil || r.Doubt != "" || r.HasDeleteHooks || slices.ContainsFunc(r.Objects, scan.IsKustomization) {
		return
	}
	entries := []any{}
	for _, o := range r.Objects {
		id := object.UnstructuredToObjMetadata(o.Unstructured)
		entries = append(entries, map[string]any{"id": id.String(), "v": o.GroupVersionKind().Version})
		if a.objects[id] == nil {
			a.objects[id], a.all = o.Unstructured, append(a.all, o.Unstructured)
		}
	}
	release.Object["status"] = map[string]any{"inventory": map[string]any{"entries": entries}}
}

// appliesInstance reports whether a tree contains a FluxInstance, or a release of the chart that makes one.
func appliesInstance(tree *scan.Result, charts map[scan.Ref]scan.Chart) bool {
	return slices.ContainsFunc(tree.Builds(), func(b scan.Build) bool {
		return b.Kustomization.Spec.KubeConfig == nil && slices.ContainsFunc(b.Objects, func(o scan.Object) bool {
			return operator.IsInstance(o.Unstructured) || charts[o.Ref()].Name == operator.InstanceChart
		})
	})
}

func isPartOfFlux(tree *scan.Result, o scan.Object) bool {
	return path.Base(o.File) == render.ComponentsFile || o.Ref() == tree.Root.Ref() || o.Ref() == tree.SourceRef()
}

// Object implements Cluster.
func (a *applied) Object(
	_ context.Context, kind schema.GroupVersionKind, namespace, name string,
) (*unstructured.Unstructured, error) {
	return a.objects[object.ObjMetadata{GroupKind: kind.GroupKind(), Namespace: namespace, Name: name}], nil
}

// InNamespace implements Cluster.
func (a *applied) InNamespace(_ context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	elsewhere := func(o *unstructured.Unstructured) bool { return o.GetNamespace() != namespace }
	return slices.DeleteFunc(slices.Clone(a.all), elsewhere), nil
}

// OfKind implements Cluster.
func (a *applied) OfKind(_ context.Context, crd *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	kind := definedKind(crd)
	other := func(o *unstructured.Unstructured) bool { return o.GroupVersionKind().GroupKind() != kind }
	return slices.DeleteFunc(slices.Clone(a.all), other), nil
}
