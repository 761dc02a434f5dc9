package impact_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
)

func (w *world) kustomizations() []*kustomizev1.Kustomization {
	return list[kustomizev1.Kustomization](w, cluster.FluxResource(kindKustomization))
}

// fetch waits until the sources have the head commit.
func (w *world) fetch(sources ...*sourcev1.GitRepository) {
	for _, source := range sources {
		w.requestReconcile(source)
	}
	w.await(func() string {
		revisions := w.revisions()
		for _, source := range sources {
			if !strings.HasSuffix(revisions[source.Name], w.head) {
				return source.Name + " has not fetched the commit"
			}
		}
		return ""
	})
}

// revisions returns what each source has fetched.
func (w *world) revisions() map[string]string {
	revisions := map[string]string{}
	for _, source := range w.sources() {
		if source.Status.Artifact != nil {
			revisions[source.Name] = source.Status.Artifact.Revision
		}
	}
	return revisions
}

// push commits files, and waits until Flux has done all that follows from them.
func (w *world) push(files map[string]string) {
	w.commit(files)
	w.fetch(w.sources()...)
	w.settle()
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
			return cmp.Or(w.workInProgress(all, requests), w.workOfOthers())
		})
		current := stateOf(all) + fmt.Sprint(slices.Sorted(maps.Keys(uidsIn(w.objects()))))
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
	revisions := w.revisions()
	for _, k := range all {
		applied := k.Status.LastAppliedRevision == revisions[k.Spec.SourceRef.Name]
		succeeded := applied && isReady(k) && k.Status.ObservedGeneration == k.Generation
		requested := requests[k.UID] != "" && requests[k.UID] != k.Status.LastHandledReconcileAt
		finished := succeeded || k.Spec.Suspend || meta.IsStatusConditionFalse(k.Status.Conditions, "Ready")
		if !finished || k.DeletionTimestamp != nil || requested {
			return fmt.Sprintf("Kustomization %s is reconciling: %v", k.Name, k.Status.Conditions)
		}
	}
	return ""
}

// progress is the part of a status that HelmReleases, ResourceSets and StatefulSets have in common.
type progress struct {
	Spec struct {
		Replicas int `json:"replicas"`
		Chart    struct {
			Spec struct {
				SourceRef struct {
					Name string `json:"name"`
				} `json:"sourceRef"`
			} `json:"spec"`
		} `json:"chart"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration    int64              `json:"observedGeneration"`
		Replicas              int                `json:"replicas"`
		LastAttemptedRevision string             `json:"lastAttemptedRevision"`
		Conditions            []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// workOfOthers is workInProgress for helm-controller, the operator and Kubernetes itself.
func (w *world) workOfOthers() string {
	byTree, revisions := w.objects(), w.revisions()
	uids := uidsIn(byTree)
	// A release that outlives its chart's folder keeps its status, and only its HelmChart fails.
	lacksChart := map[string]bool{}
	for _, chart := range list[sourcev1.HelmChart](w, cluster.FluxResource(sourcev1.HelmChartKind)) {
		lacksChart[chart.Name] = meta.IsStatusConditionTrue(chart.Status.Conditions, "Stalled")
	}
	for _, o := range slices.Concat(slices.Collect(maps.Values(byTree))...) {
		p, err := kube.As[progress](o)
		check(w.t, err)
		ready := meta.FindStatusCondition(p.Status.Conditions, "Ready")
		isBusy := false
		switch o.GetKind() {
		case kindStatefulSet:
			isBusy = p.Status.ObservedGeneration != o.GetGeneration() || p.Status.Replicas != p.Spec.Replicas
		case kindSet:
			isBusy = ready == nil || ready.ObservedGeneration != o.GetGeneration() || ready.Status == metav1.ConditionUnknown
		case kindRelease:
			_, commit, _ := strings.Cut(revisions[p.Spec.Chart.Spec.SourceRef.Name], ":")
			isCurrent := strings.HasSuffix(p.Status.LastAttemptedRevision, commit[:12])
			isBusy = ready == nil || ready.ObservedGeneration != o.GetGeneration() || ready.Status == metav1.ConditionUnknown ||
				!isCurrent && ready.Reason != "StateError" && !lacksChart[o.GetNamespace()+"-"+o.GetName()] ||
				ready.Reason == "UninstallSucceeded"
		}
		for _, owner := range o.GetOwnerReferences() {
			isBusy = isBusy || !uids[owner.UID] // also a claim whose pod is gone
		}
		if isBusy || o.GetDeletionTimestamp() != nil {
			return fmt.Sprintf("%s %s is not done: %v", o.GetKind(), o.GetName(), p.Status)
		}
	}
	return ""
}

func uidsIn(byTree map[string][]*unstructured.Unstructured) map[types.UID]bool {
	uids := map[types.UID]bool{}
	for _, objects := range byTree {
		for _, o := range objects {
			uids[o.GetUID()] = true
		}
	}
	return uids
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

const patience = 5 * time.Minute

// await waits until pending returns "". It looks less often if there are many trees, because each look costs more.
func (w *world) await(pending func() string) {
	w.t.Helper()
	interval := 300*time.Millisecond + time.Duration(len(w.trees))*20*time.Millisecond
	var reason string
	done := func(context.Context) (bool, error) {
		reason = pending()
		return reason == "", nil
	}
	err := wait.PollUntilContextTimeout(w.t.Context(), interval, patience, true, done)
	if err != nil {
		w.t.Fatalf("%v: %s\n%s", err, reason, w.cluster.Logs(20))
	}
}
