package rules

import (
	"cmp"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Stuck finds a controller that looks ready, and has left a request or a change unanswered for a long time.
func (Catalog) Stuck() Rule {
	return Rule{IDs: []finding.ID{finding.ControllerStuck}, For: Doctor, Needs: Cluster, Run: stuckControllers}
}

const (
	// overdueAfter is how long a request may wait in the queue of a controller that works.
	overdueAfter = 5 * time.Minute
	// helmTimeout is the default for an action of Helm.
	helmTimeout = 5 * time.Minute
)

// reconciled is what the objects of Flux's kinds say about their controller's work.
type reconciled struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend  bool            `json:"suspend"`
		Type     string          `json:"type"`
		Interval metav1.Duration `json:"interval"`
		Timeout  metav1.Duration `json:"timeout"`
		// These are the actions of a HelmRelease.
		Install   timed `json:"install"`
		Upgrade   timed `json:"upgrade"`
		Test      timed `json:"test"`
		Rollback  timed `json:"rollback"`
		Uninstall timed `json:"uninstall"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64              `json:"observedGeneration"`
		LastHandledReconcileAt string             `json:"lastHandledReconcileAt"`
		Conditions             []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type timed struct {
	Timeout metav1.Duration `json:"timeout"`
}

func stuckControllers(p *Pass) (findings finding.List) {
	for _, d := range kube.Where(p.Install.Deployments, func(d *appsv1.Deployment) bool { return !kube.IsDown(d) }) {
		var lines []string
		var asked, worked time.Time
		isBusy := false
		for _, o := range kube.Where(p.Cluster.Objects.Value,
			func(o *unstructured.Unstructured) bool { return serves(d, o) }) {
			r, err := kube.As[reconciled](o)
			if err != nil || r.Spec.Suspend || r.Spec.Type == "oci" || r.DeletionTimestamp != nil {
				continue
			}
			if written := lastWrite(o, "status"); written.After(worked) {
				worked = written
			}
			if r.isAtWork(o.GetKind(), p.Cluster.Time.Sub(lastWrite(o, "status"))) {
				isBusy = true
			} else if what, since := r.overdue(o, p.Cluster.Time); what != "" {
				lines = append(lines, scan.RefOf(o).String()+": "+what)
				asked = slices.MaxFunc([]time.Time{asked, since}, time.Time.Compare)
			}
		}
		if lines == nil {
			continue
		}
		f := finding.ControllerStuck.Failf("%s has stopped working, although its pod is ready", d.Name)
		if isBusy || worked.Sub(asked) > time.Minute {
			f = finding.ControllerStuck.Warnf("%s works on other objects, but has not got to these", d.Name)
		}
		findings = append(findings, f.With(first(p, 5, lines)...).
			Fixf("restart it: kubectl -n %s rollout restart deploy/%s", d.Namespace, d.Name))
	}
	return findings
}

// serves reports whether a Deployment reconciles an object, and writes a status for it.
func serves(d *appsv1.Deployment, o *unstructured.Unstructured) bool {
	kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind())
	arguments := flux.ArgumentsOf(d)
	selector, err := labels.Parse(arguments["--watch-label-selector"])
	hasStatus := !slices.Contains([]string{"", "Alert", "Provider", "ExternalArtifact"}, kind.Kind)
	return hasStatus && kind.Owner == flux.ControllerOf(d.Name) && err == nil &&
		selector.Matches(labels.Set(o.GetLabels())) &&
		(o.GetNamespace() == d.Namespace || arguments.Bool("--watch-all-namespaces", true))
}

// isAtWork reports whether a reconciliation is running, and still has time. A health check can take the whole timeout.
func (r *reconciled) isAtWork(kind string, silent time.Duration) bool {
	s := r.Spec
	limit := cmp.Or(s.Timeout.Duration, s.Interval.Duration)
	if kind == helmv2.HelmReleaseKind {
		limit = cmp.Or(s.Timeout.Duration, helmTimeout)
		for _, action := range []timed{s.Install, s.Upgrade, s.Test, s.Rollback, s.Uninstall} {
			limit = max(limit, action.Timeout.Duration)
		}
		limit *= 3 // Helm waits that long for the hooks before, for the objects, and for the hooks after
	}
	work := meta.FindStatusCondition(r.Status.Conditions, fluxmeta.ReconcilingCondition)
	return work != nil && work.Reason == fluxmeta.ProgressingReason && silent < limit+overdueAfter
}

// overdue describes what an object has waited for too long, and says when that was written. It is empty for nothing.
func (r *reconciled) overdue(o *unstructured.Unstructured, now time.Time) (what string, written time.Time) {
	if request := r.Annotations[fluxmeta.ReconcileRequestAnnotation]; request != "" &&
		request != r.Status.LastHandledReconcileAt {
		written = lastWrite(o, "metadata", "annotations", fluxmeta.ReconcileRequestAnnotation)
		dated, err := time.Parse(time.RFC3339Nano, request)
		if err != nil {
			dated = written
		}
		// A Receiver is the one kind that does not record the requests that it handles.
		if o.GetKind() != "Receiver" && !dated.IsZero() && now.Sub(dated) > overdueAfter {
			return "a request to reconcile has had no answer for " + duration.HumanDuration(now.Sub(dated)), written
		}
	}
	observed := r.Status.ObservedGeneration
	for _, c := range r.Status.Conditions {
		observed = max(observed, c.ObservedGeneration)
	}
	if written = lastWrite(o, "spec"); observed < r.Generation && !written.IsZero() && now.Sub(written) > overdueAfter {
		return "a change has not been seen for " + duration.HumanDuration(now.Sub(written)), written
	}
	return "", written
}

// lastWrite returns when a manager of a field last changed the object. It is zero if the field has none.
func lastWrite(o *unstructured.Unstructured, field ...string) (last time.Time) {
	managers := kube.ManagersOf(o, field...)
	for _, entry := range o.GetManagedFields() {
		isOwn := slices.Contains(managers, entry.Manager) || field[0] == "status"
		if isOwn && (entry.Subresource == "status") == (field[0] == "status") && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}
