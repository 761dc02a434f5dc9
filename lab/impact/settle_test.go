package impact_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
)

func (w *world) kustomizations() []*kustomizev1.Kustomization {
	return list[kustomizev1.Kustomization](w, cluster.FluxResource(kindKustomization))
}

// fetch waits until every source has the head commit.
func (w *world) fetch() {
	for _, source := range w.sources() {
		w.requestReconcile(source)
	}
	w.await(func() string {
		for _, source := range w.sources() {
			if source.Status.Artifact == nil || !strings.HasSuffix(source.Status.Artifact.Revision, w.head) {
				return fmt.Sprintf("%s has not fetched the commit: %v", source.Name, source.Status.Conditions)
			}
		}
		return ""
	})
}

// settle waits until Flux has nothing left to do. The status of a Kustomization that fails or is suspended does
// not show whether it has seen the commit. So these are asked to reconcile until that changes nothing any more.
func (w *world) settle() {
	previous := ""
	requests := map[types.UID]string{}
	for {
		var all []*kustomizev1.Kustomization
		w.await(func() string {
			all = w.kustomizations()
			return w.workInProgress(all, requests)
		})
		current := stateOf(all)
		if current == previous {
			return
		}
		previous = current
		for _, k := range all {
			if k.Spec.Suspend || !isReady(k) {
				requests[k.UID] = w.requestReconcile(k)
			}
		}
	}
}

// workInProgress describes one thing that the controllers are working on, or returns "".
func (w *world) workInProgress(all []*kustomizev1.Kustomization, requests map[types.UID]string) string {
	for _, k := range all {
		applied := strings.HasSuffix(k.Status.LastAppliedRevision, w.head)
		succeeded := applied && isReady(k) && k.Status.ObservedGeneration == k.Generation
		requested := requests[k.UID] != "" && requests[k.UID] != k.Status.LastHandledReconcileAt
		finished := succeeded || k.Spec.Suspend || meta.IsStatusConditionFalse(k.Status.Conditions, "Ready")
		if !finished || k.DeletionTimestamp != nil || requested {
			return fmt.Sprintf("Kustomization %s is reconciling: %v", k.Name, k.Status.Conditions)
		}
	}
	namespaces := list[metav1.PartialObjectMetadata](w, cluster.Resource("", "namespaces"))
	crds := list[metav1.PartialObjectMetadata](w, cluster.CRDs("").Resource)
	for _, object := range slices.Concat(namespaces, crds) {
		if object.DeletionTimestamp != nil {
			return object.Name + " is terminating"
		}
	}
	return ""
}

func isReady(k *kustomizev1.Kustomization) bool {
	return meta.IsStatusConditionTrue(k.Status.Conditions, "Ready")
}

func stateOf(all []*kustomizev1.Kustomization) string {
	var state strings.Builder
	fmt.Fprintln(&state, len(all))
	for _, k := range all {
		fmt.Fprintln(&state, k.UID, k.Generation, isReady(k), k.Status.LastAppliedRevision, k.Status.Inventory)
	}
	return state.String()
}

// await waits until pending returns "". It looks less often if there are many trees, because each look costs more.
func (w *world) await(pending func() string) {
	w.t.Helper()
	interval := 100*time.Millisecond + time.Duration(len(w.trees))*10*time.Millisecond
	var reason string
	done := func(context.Context) (bool, error) {
		reason = pending()
		return reason == "", nil
	}
	err := wait.PollUntilContextTimeout(w.t.Context(), interval, 10*time.Minute, true, done)
	if err != nil {
		w.t.Fatalf("%v: %s\n%s", err, reason, w.cluster.Logs(20))
	}
}
