package e2e

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ref names an object of the cluster.
type ref struct{ apiVersion, kind, namespace, name string }

func source(name string) ref {
	return ref{"source.toolkit.fluxcd.io/v1", "GitRepository", fluxNS, name}
}

func kustomization(name string) ref {
	return ref{"kustomize.toolkit.fluxcd.io/v1", "Kustomization", fluxNS, name}
}
func controller(name string) ref { return ref{"apps/v1", "Deployment", fluxNS, name} }
func secret(name string) ref     { return ref{"v1", "Secret", fluxNS, name} }
func workload(name string) ref   { return ref{"v1", "ConfigMap", "default", name} }
func crd(name string) ref {
	return ref{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name}
}

func (r ref) object() *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetAPIVersion(r.apiVersion)
	o.SetKind(r.kind)
	o.SetNamespace(r.namespace)
	o.SetName(r.name)
	return o
}

// get returns an object, or nil.
func (w *world) get(r ref) *unstructured.Unstructured {
	w.Helper()
	o := r.object()
	err := w.cluster.Client.Get(w.Context(), client.ObjectKeyFromObject(o), o)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	}
	w.check(err)
	return o
}

// field returns a dotted field of an object that must exist, as text.
func (w *world) field(r ref, dotted string) string {
	w.Helper()
	o := w.get(r)
	w.expect(o != nil, "%s %s to exist", r.kind, r.name)
	if value, found, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(dotted, ".")...); found {
		return fmt.Sprint(value)
	}
	return ""
}

func (w *world) uid(r ref) string { return w.field(r, "metadata.uid") }

func (w *world) apply(manifests string) {
	w.Helper()
	w.check(w.cluster.Apply(w.Context(), manifests))
}

func (w *world) patch(r ref, merge string) {
	w.Helper()
	w.check(w.cluster.Client.Patch(w.Context(), r.object(), client.RawPatch(types.MergePatchType, []byte(merge)), client.FieldOwner("lab-patch")))
}

// remove deletes an object, and waits until it is gone.
// remove waits for the deletion to end, as kubectl does. Flux may have made the object again by then.
func (w *world) remove(r ref) {
	w.Helper()
	w.check(client.IgnoreNotFound(w.cluster.Client.Delete(w.Context(), r.object())))
	w.await(r.name+" to go", func() bool {
		left := w.get(r)
		return left == nil || left.GetDeletionTimestamp() == nil
	})
}

func (w *world) deployment(name string) *appsv1.Deployment {
	w.Helper()
	d := &appsv1.Deployment{}
	w.check(w.cluster.Client.Get(w.Context(), client.ObjectKey{Namespace: fluxNS, Name: name}, d))
	return d
}

func (w *world) container(name string) corev1.Container {
	return w.deployment(name).Spec.Template.Spec.Containers[0]
}

func (w *world) pods(namespace string) []corev1.Pod {
	w.Helper()
	var list corev1.PodList
	w.check(w.cluster.Client.List(w.Context(), &list, client.InNamespace(namespace)))
	return list.Items
}

func (w *world) runs(name string) bool {
	return slices.ContainsFunc(w.pods(fluxNS), func(p corev1.Pod) bool { return p.Labels["app"] == name })
}

// stop scales a controller to zero.
func (w *world) stop(name string) {
	w.Helper()
	w.patch(controller(name), `{"spec":{"replicas":0}}`)
	w.await(name+" to stop", func() bool { return !w.runs(name) })
}

func (w *world) readyCondition(r ref) (status, message string) {
	o := w.get(r)
	if o == nil {
		return "", ""
	}
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	for _, c := range conditions {
		if fields := c.(map[string]any); fields["type"] == "Ready" {
			return fmt.Sprint(fields["status"]), fmt.Sprint(fields["message"])
		}
	}
	return "", ""
}

func (w *world) awaitReady(r ref, want string) {
	w.Helper()
	w.await(r.name+" to have Ready "+want, func() bool { status, _ := w.readyCondition(r); return status == want })
}

// request asks for a reconciliation, as a webhook would.
func (w *world) request(r ref) {
	w.Helper()
	token := time.Now().Format(time.RFC3339Nano)
	w.check(w.cluster.Client.Patch(w.Context(), r.object(),
		client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, token))))
}

// sync has Flux apply the branch's head, and waits for any controller that this restarts.
func (w *world) sync() {
	w.Helper()
	w.request(source(fluxNS))
	head := w.head()
	w.await("the head to be applied", func() bool {
		return strings.HasSuffix(w.field(kustomization(fluxNS), "status.lastAppliedRevision"), head)
	})
	w.await("the controllers to roll out", func() bool {
		var list appsv1.DeploymentList
		w.check(w.cluster.Client.List(w.Context(), &list, client.InNamespace(fluxNS)))
		return !slices.ContainsFunc(list.Items, func(d appsv1.Deployment) bool {
			return d.Status.ObservedGeneration < d.Generation || d.Status.UpdatedReplicas != d.Status.Replicas || d.Status.AvailableReplicas != *d.Spec.Replicas
		})
	})
}

// syncs proves, without fluxstrap, that a user's commit reaches the cluster.
func (w *world) syncs() {
	w.Helper()
	name := "canary-" + strings.ToLower(rand.Text()[:8])
	w.commit(files{path + "/canary.yaml": configMap(name)})
	w.request(source(fluxNS))
	w.await("a new commit to arrive", func() bool { return w.get(workload(name)) != nil })
	w.awaitReady(kustomization(fluxNS), "True")
}

// tidy wants no trace of a probe, in Git or in the cluster.
func (w *world) tidy() {
	w.Helper()
	for file, content := range w.files() {
		w.expect(!strings.Contains(file+content, "fluxstrap-probe"), "no probe in %s", file)
	}
	branches := must(w.repo.Branches(w.Context()))(w)
	w.expect(len(branches) == 1, "no probe branch among %v", branches)
	for _, kind := range []ref{{apiVersion: "v1", kind: "ConfigMap"}, source(""), kustomization("")} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.object().GroupVersionKind())
		w.check(w.cluster.Client.List(w.Context(), list))
		for _, o := range list.Items {
			w.expect(!strings.Contains(o.GetName(), "fluxstrap-probe"), "no %s %s", kind.kind, o.GetName())
		}
	}
}

// expireLeases stands in for the 15 s after which a killed run's Lease is free. One test waits them out.
func (w *world) expireLeases() {
	w.Helper()
	var leases coordinationv1.LeaseList
	w.check(w.cluster.Client.List(w.Context(), &leases))
	for _, lease := range leases.Items {
		if strings.HasPrefix(lease.Name, "fluxstrap") {
			w.check(client.IgnoreNotFound(w.cluster.Client.Delete(w.Context(), &lease)))
		}
	}
}

// cpu returns what a controller requests.
func (w *world) cpu(name string) string {
	return new(w.container(name).Resources.Requests).Cpu().String()
}

func (w *world) setStatus(r ref, merge string) {
	w.Helper()
	w.check(w.cluster.Client.Status().Patch(w.Context(), r.object(), client.RawPatch(types.MergePatchType, []byte(merge))))
}
