// Package kube reads meaning from Kubernetes objects and from the API server's errors. It sends no request.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// PartOfFlux selects, by label, what Flux's manifests contain.
const PartOfFlux = "app.kubernetes.io/part-of=flux"

// Source is a Flux source of any kind. The kinds agree on every field that says
// how a fetch went, so one type serves; Kind tells them apart.
type Source = sourcev1.GitRepository

// As converts an object to its Go type.
func As[T any](object *unstructured.Unstructured) (*T, error) {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return typed, nil
}

// Named returns the object with the given name, or nil.
func Named[T metav1.Object](objects []T, name string) (found T) {
	if i := slices.IndexFunc(objects, func(o T) bool { return o.GetName() == name }); i >= 0 {
		found = objects[i]
	}
	return found
}

// IsDown reports whether a Deployment is missing, or has no working pod.
// The status of one that was just scaled to zero still counts its pod.
func IsDown(d *appsv1.Deployment) bool {
	return d == nil || d.Status.AvailableReplicas == 0 || *d.Spec.Replicas == 0
}

// SourceKey returns where a Kustomization's source is.
func SourceKey(k *kustomizev1.Kustomization) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(k.Spec.SourceRef.Namespace, k.Namespace), Name: k.Spec.SourceRef.Name}
}

// AllAs converts the objects of one kind. It leaves out an object that does not convert: its dry run reports the fault.
func AllAs[T any](objects []*unstructured.Unstructured, kind string) []*T {
	var all []*T
	for _, o := range objects {
		if o.GetKind() != kind {
			continue
		}
		if converted, err := As[T](o); err == nil {
			all = append(all, converted)
		}
	}
	return all
}

// OfKind returns the objects of one kind, and the others.
func OfKind(objects []*unstructured.Unstructured, kind string) (matching, others []*unstructured.Unstructured) {
	for _, o := range objects {
		if o.GetKind() == kind {
			matching = append(matching, o)
		} else {
			others = append(others, o)
		}
	}
	return matching, others
}

// IsIgnoredByFlux reports whether an object tells kustomize-controller not to correct it.
func IsIgnoredByFlux(object *unstructured.Unstructured) bool {
	const reconcile, apply = "kustomize.toolkit.fluxcd.io/reconcile", "kustomize.toolkit.fluxcd.io/ssa"
	marks := map[string]string{reconcile: kustomizev1.DisabledValue, apply: kustomizev1.IgnoreValue}
	return ssautils.AnyInMetadata(object, marks) ||
		strings.EqualFold(object.GetAnnotations()[apply], kustomizev1.IfNotPresentValue)
}

// ForEach calls do for each item, a few at a time, and returns the first error.
func ForEach[T any](items []T, do func(i int, item T) error) error {
	var group errgroup.Group
	group.SetLimit(24) // sends Flux's objects in two round trips, and does not overload an admission webhook
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}

// New returns an object that has only a kind and a name.
func New(kind schema.GroupVersionKind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// IsReady reports whether the Ready condition is true.
func IsReady(conditions []metav1.Condition) bool {
	return meta.IsStatusConditionTrue(conditions, fluxmeta.ReadyCondition)
}

// MadeByFluxstrap reports whether an object has fluxstrap's label.
func MadeByFluxstrap(object metav1.Object) bool {
	return object.GetLabels()[flux.ManagedByLabel] == Manager
}

// IsGenerated reports whether Kubernetes or a controller made an object, and would make it again.
func IsGenerated(object *unstructured.Unstructured) bool {
	name := object.GetKind() + "/" + object.GetName()
	inEveryNamespace := name == "ServiceAccount/default" || name == "ConfigMap/kube-root-ca.crt"
	byController := slices.Contains([]string{"Endpoints", "Lease"}, object.GetKind()) ||
		metav1.GetControllerOf(object) != nil
	return inEveryNamespace || byController && object.GetKind() != "PersistentVolumeClaim"
}

// Where returns the items that keep accepts.
func Where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// Reader reads one live object. It returns nil and no error if there is none.
type Reader interface {
	Object(
		ctx context.Context, kind schema.GroupVersionKind, namespace, name string,
	) (*unstructured.Unstructured, error)
}

// Lister also lists the live objects of a kind, in all namespaces.
type Lister interface {
	Reader
	List(ctx context.Context, kind schema.GroupVersionKind) ([]*unstructured.Unstructured, error)
}
