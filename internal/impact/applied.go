package impact

import (
	"context"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// Applied is a Cluster that contains the objects of one commit, as Flux would have applied them, and nothing else.
// It lets Deletions compare two commits.
type Applied struct {
	// Kustomizations have the inventories that their builds lead to.
	Kustomizations []*kustomizev1.Kustomization

	objects map[object.ObjMetadata]*unstructured.Unstructured
	all     []*unstructured.Unstructured
}

// Apply returns the cluster that follows from a tree.
func Apply(tree *scan.Result) *Applied {
	a := &Applied{objects: map[object.ObjMetadata]*unstructured.Unstructured{}}
	clusterScoped := map[schema.GroupKind]bool{}
	for _, b := range tree.Builds() {
		for _, o := range b.Objects {
			if scope, _, _ := unstructured.NestedString(o.Object, "spec", "scope"); scope == "Cluster" {
				clusterScoped[definedKind(o.Unstructured)] = true
			}
		}
	}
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
			if clusterScoped[live.GroupVersionKind().GroupKind()] {
				live.SetNamespace("")
			}
			id := object.UnstructuredToObjMetadata(live)
			entry := kustomizev1.ResourceRef{ID: id.String(), Version: live.GroupVersionKind().Version}
			ks.Status.Inventory.Entries = append(ks.Status.Inventory.Entries, entry)
			if a.objects[id] == nil {
				a.objects[id] = live
				a.all = append(a.all, live)
			}
		}
		a.Kustomizations = append(a.Kustomizations, ks)
	}
	return a
}

// Owner returns the Kustomization that has applied an object.
func Owner(live *unstructured.Unstructured) object.ObjMetadata {
	return kustomizationID(live.GetLabels()[ownerNamespaceKey], live.GetLabels()[ownerNameKey])
}

// Object implements Cluster.
func (a *Applied) Object(
	_ context.Context, kind schema.GroupVersionKind, namespace, name string,
) (*unstructured.Unstructured, error) {
	return a.objects[object.ObjMetadata{GroupKind: kind.GroupKind(), Namespace: namespace, Name: name}], nil
}

// InNamespace implements Cluster.
func (a *Applied) InNamespace(_ context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	elsewhere := func(o *unstructured.Unstructured) bool { return o.GetNamespace() != namespace }
	return slices.DeleteFunc(slices.Clone(a.all), elsewhere), nil
}

// OfKind implements Cluster.
func (a *Applied) OfKind(_ context.Context, crd *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	kind := definedKind(crd)
	other := func(o *unstructured.Unstructured) bool { return o.GroupVersionKind().GroupKind() != kind }
	return slices.DeleteFunc(slices.Clone(a.all), other), nil
}
