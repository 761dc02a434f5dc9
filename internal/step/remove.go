package step

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
)

// The steps that remove objects from the cluster.

// Delete deletes objects.
func Delete(what string, objects []*unstructured.Unstructured) Step {
	if len(objects) == 0 {
		return Step{}
	}
	return Step{
		Changes:     Describe("delete", objects),
		Permissions: permissionsOn(objects, "delete"),
		Done:        "deleted " + what,
		Do:          func(ctx context.Context, r *Run) error { return r.Kube.Remove(ctx, objects) },
	}
}

// StopControllers deletes Deployments, and waits until their pods are gone.
func StopControllers(deployments []*unstructured.Unstructured) Step {
	if len(deployments) == 0 {
		return Step{}
	}
	var names []string
	for _, d := range deployments {
		names = append(names, d.GetName())
	}
	s := Delete(strings.Join(names, ", "), deployments)
	s.Starting = "stopping " + strings.Join(names, ", ")
	s.Do = func(ctx context.Context, r *Run) error { return r.Kube.Stop(ctx, deployments, r.Timeout) }
	return s
}

// AwaitNoControllers waits until no pod of Flux is left. One from an interrupted run may still be working.
func AwaitNoControllers(namespace string) Step {
	isController := func(pod *corev1.Pod) bool { return flux.ControllerOf(pod.Labels["app"]) != "" }
	return Step{Do: func(ctx context.Context, r *Run) error {
		ctx, cancel := context.WithTimeout(ctx, r.Timeout)
		defer cancel()
		pods := cluster.Selection{Resource: cluster.Resource("", "pods"), Namespace: namespace}
		return cluster.Until(ctx, r.Kube, pods, func(left []*corev1.Pod) bool {
			return !slices.ContainsFunc(left, isController)
		})
	}}
}

// ClearFinalizers lets objects be deleted although their controller is gone.
func ClearFinalizers(objects []*unstructured.Unstructured) Step {
	if len(objects) == 0 {
		return Step{}
	}
	return Step{
		Changes:     Describe("forget", objects),
		Permissions: permissionsOn(objects, "patch"),
		Done:        "removed the finalizers of " + finding.Count(len(objects), "object"),
		Do:          func(ctx context.Context, r *Run) error { return r.Kube.ClearFinalizers(ctx, objects) },
	}
}

// DeleteCRDs deletes Flux's CRDs with their objects, and waits until they are gone. No controller may be running.
func DeleteCRDs(crds, objects []*unstructured.Unstructured) Step {
	if len(crds) == 0 {
		return Step{}
	}
	s := Delete("Flux's objects and CRDs", crds)
	s.Starting = "deleting Flux's objects and CRDs"
	s.Changes = append(Describe("forget", objects), s.Changes...)
	for _, crd := range crds {
		plural, group, _ := strings.Cut(crd.GetName(), ".")
		s.Permissions = append(s.Permissions, kube.Permissions(group, plural, "", "list", "patch")...)
	}
	s.Do = func(ctx context.Context, r *Run) error {
		// The objects are listed again: the controllers may have made more before they stopped.
		err := kube.ForEach(crds, func(_ int, crd *unstructured.Unstructured) error {
			objects, err := r.Kube.OfKind(ctx, crd)
			return cmp.Or(err, r.Kube.ClearFinalizers(ctx, objects))
		})
		if err != nil {
			return err
		}
		r.suspended = types.NamespacedName{} // it is deleted with its CRD
		if err := r.Kube.Remove(ctx, crds); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, r.Timeout)
		defer cancel()
		return cluster.Until(ctx, r.Kube, cluster.CRDs(kube.PartOfFlux), func(left []*unstructured.Unstructured) bool {
			return !slices.ContainsFunc(crds, func(crd *unstructured.Unstructured) bool {
				return kube.Named(left, crd.GetName()) != nil
			})
		})
	}
	return s
}
