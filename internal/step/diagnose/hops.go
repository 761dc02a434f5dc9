package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
)

// Ready returns an object's Ready condition, or an Unknown one that says that it has none.
func Ready(conditions []metav1.Condition) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(conditions, fluxmeta.ReadyCondition),
		&metav1.Condition{Status: metav1.ConditionUnknown, Message: "its controller has not reconciled it yet"})
}

// answers returns a test of whether a controller has finished our request, or a later one that overwrote it.
// It remembers those that it has seen: under a busy webhook, the newest is never the one just finished.
func answers(request cluster.Request) func(object metav1.Object, handled string) bool {
	tokens := map[string]bool{request.Token: true}
	return func(object metav1.Object, handled string) bool {
		if order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(),
			request.ResourceVersion); err == nil && order > 0 {
			tokens[object.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation]] = true
		}
		return handled != "" && tokens[handled]
	}
}

// Revision returns what a source has fetched; empty for nothing.
func Revision(source *kube.Source) string {
	if source == nil || source.Status.Artifact == nil {
		return ""
	}
	return source.Status.Artifact.Revision
}

// Fetch asks for a fetch, waits until source-controller has made it, and returns the revision.
// A condition that was true before proves nothing, so only the answer to this request counts.
func (w *Watcher) Fetch(ctx context.Context, s Sync) (string, error) {
	request, err := w.kube.Reconcile(ctx, s.SourceKind, s.Source)
	if err != nil {
		return "", err
	}
	answered := answers(request)
	fresh := func(source *kube.Source) bool { return answered(source, source.Status.LastHandledReconcileAt) }
	// Left alone, a source that has failed for a long time tries again only after 15 minutes.
	return w.awaitFetch(ctx, s, w.retry(s.SourceKind, s.Source), fresh)
}

// AwaitFetch asks for nothing, and waits until the source has moved on from the given revisions or has failed.
func (w *Watcher) AwaitFetch(ctx context.Context, s Sync, stale ...string) (string, error) {
	return w.awaitFetch(ctx, s, nil, func(source *kube.Source) bool {
		return !slices.Contains(stale, Revision(source)) || Ready(source.Status.Conditions).Status == metav1.ConditionFalse
	})
}

func (w *Watcher) awaitFetch(
	ctx context.Context, s Sync, retry func(context.Context) error, fresh func(*kube.Source) bool,
) (revision string, err error) {
	err = w.Wait(ctx, Hop{Name: "fetch", Actor: flux.Source, Retry: retry, Check: func(state State) Status {
		source := kube.Named(state.Sources, s.Source.Name)
		if source == nil {
			return Status{Seen: fmt.Sprintf("there is no %s %s", s.SourceKind, s.Source)}
		}
		ready := Ready(source.Status.Conditions)
		status := Status{Seen: fmt.Sprintf("%s %s says: %s", s.SourceKind, s.Source, ready.Message)}
		switch {
		case !fresh(source):
			status.Seen = unanswered + status.Seen
		case ready.Status == metav1.ConditionFalse:
			status.Causes = SourceCause(source, w.NewCredential)
		default:
			revision = Revision(source)
			status.Done = ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == source.Generation && revision != ""
		}
		return status
	}})
	return revision, err
}

// Apply asks for an apply, and waits until kustomize-controller has made it, of the revision or a later one.
func (w *Watcher) Apply(ctx context.Context, s Sync, revision string) error {
	if w.asked.sync != s || w.asked.revision != revision {
		if err := w.AskApply(ctx, s, revision); err != nil {
			return err
		}
	}
	request := w.asked.Request
	w.asked = applyRequest{}
	return w.Wait(ctx, w.applyHop("apply", s, revision, answers(request)))
}

// AskApply makes the request of the next Apply ahead of it, so that the apply can run beside a fetch.
// If that Apply is for another revision, it asks again.
func (w *Watcher) AskApply(ctx context.Context, s Sync, revision string) error {
	request, err := w.kube.Reconcile(ctx, kustomizev1.KustomizationKind, s.Kustomization)
	if err == nil {
		w.asked = applyRequest{request, s, revision}
	}
	return err
}

type applyRequest struct {
	cluster.Request
	sync     Sync
	revision string
}

// ApplyHop waits for a revision that is new to the Kustomization, which needs no request.
func (w *Watcher) ApplyHop(name string, s Sync, revision string) Hop {
	return w.applyHop(name, s, revision, nil)
}

func (w *Watcher) applyHop(name string, s Sync, revision string, answered func(metav1.Object, string) bool) Hop {
	revisions := map[string]bool{revision: true}
	check := func(state State) Status {
		k := kube.Named(state.Kustomizations, s.Kustomization.Name)
		if k == nil {
			return Status{Seen: "there is no Kustomization " + s.Kustomization.String()}
		}
		// The mirror has shown our revision, so whatever the source has now is that or later.
		if later := Revision(kube.Named(state.Sources, s.Source.Name)); later != "" {
			revisions[later] = true
		}
		ready, heard := Ready(k.Status.Conditions), answered == nil || answered(k, k.Status.LastHandledReconcileAt)
		status := Status{Seen: fmt.Sprintf("Kustomization %s says: %s", s.Kustomization, progress(k))}
		switch {
		case ready.Status == metav1.ConditionUnknown:
			status.Causes = stuckDownload(k)
		case !heard:
			status.Seen = unanswered + status.Seen
		case ready.Status == metav1.ConditionTrue:
			status.Done = revisions[k.Status.LastAppliedRevision] && k.Status.ObservedGeneration == k.Generation
		case answered != nil || revisions[k.Status.LastAttemptedRevision] || ready.Reason == fluxmeta.ArtifactFailedReason:
			status.Causes = KustomizationCause(k)
		}
		// In kustomize-controller 1.9, one dependency cycle keeps a new revision from all that read the source.
		status.Unmoved = answered == nil && ready.Status != metav1.ConditionUnknown &&
			!revisions[k.Status.LastAttemptedRevision]
		if status.Unmoved {
			status.Seen = "it has not reacted to the commit, as happens while any dependsOn has a cycle; " + status.Seen
		}
		// No download can work while source-controller is being replaced, and if that goes wrong its pod says why.
		if d := kube.Named(state.Deployments, flux.Source); d != nil && !rolledOut(d) {
			status.Causes = slices.DeleteFunc(status.Causes, func(c Cause) bool { return c.ID == finding.SyncArtifact })
		}
		return status
	}
	// Left alone, a failed Kustomization tries again only after its interval.
	retry := w.retry(kustomizev1.KustomizationKind, s.Kustomization)
	return Hop{Name: name, Actor: flux.Kustomize, Check: check, Retry: retry}
}

func (w *Watcher) retry(kind string, key types.NamespacedName) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := w.kube.Reconcile(ctx, kind, key)
		return err
	}
}

// progress returns the step that a Kustomization is at, or else its result.
func progress(k *kustomizev1.Kustomization) string {
	ready := Ready(k.Status.Conditions)
	if step := meta.FindStatusCondition(k.Status.Conditions, fluxmeta.ReconcilingCondition); step != nil &&
		ready.Status == metav1.ConditionUnknown {
		return step.Message
	}
	return ready.Message
}

// Rollout waits until every pod of the controllers is of its Deployment's present template, and ready.
func (w *Watcher) Rollout(ctx context.Context, controllers []string) error {
	// The mirror may not have seen the last apply yet.
	applied, err := cluster.List[appsv1.Deployment](ctx, w.kube, cluster.Selection{
		Resource: cluster.Resource("apps", "deployments"), Namespace: w.root.Namespace, Labels: kube.PartOfFlux,
	})
	if err != nil {
		return fmt.Errorf("listing the controllers: %w", err)
	}
	return w.Wait(ctx, Hop{Name: "roll out", Actor: flux.Short(controllers), Check: func(state State) Status {
		var status Status
		var waiting []string
		for _, name := range controllers {
			d, at := kube.Named(state.Deployments, name), kube.Named(applied, name)
			if d == nil || at != nil && d.Generation < at.Generation || !rolledOut(d) {
				waiting = append(waiting, name)
				status.Causes = append(status.Causes, ControllerCause(state, name)...)
			}
		}
		status.Done, status.Seen = waiting == nil, "not ready: "+strings.Join(waiting, ", ")
		return status
	}})
}

func rolledOut(d *appsv1.Deployment) bool {
	s, want := d.Status, *d.Spec.Replicas
	available := want
	// Of a controller that serves artifacts, only the leader is ready.
	if strings.HasPrefix(d.Name, flux.Source) || strings.HasPrefix(d.Name, flux.SourceWatcher) {
		available = min(want, 1)
	}
	current := s.ObservedGeneration >= d.Generation && s.UpdatedReplicas == want && s.Replicas == want
	return current && s.AvailableReplicas >= available
}
