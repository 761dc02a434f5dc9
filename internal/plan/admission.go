package plan

import (
	"context"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

// findDeadWebhooks tries one object of each kind in the namespace default, while Flux's namespace does not exist.
// A policy may treat the two namespaces differently, so the only answer that counts is a webhook that is down.
func findDeadWebhooks(ctx context.Context, r *run, p *Plan) {
	namespace := render.Find(p.Wanted(), "Namespace", p.Layout.Namespace)
	if namespace == nil {
		return
	}
	namespaceLabels := labels.Merge(namespace.GetLabels(), labels.Set{corev1.LabelMetadataName: namespace.GetName()})
	var samples []*DryRun
	for i, d := range p.Evidence.Flux {
		sameKind := func(other *DryRun) bool { return other.GetKind() == d.GetKind() }
		untried := apierrors.IsNotFound(d.Err) && d.GetNamespace() == namespace.GetName()
		if untried && !slices.ContainsFunc(samples, sameKind) {
			samples = append(samples, &p.Evidence.Flux[i])
		}
	}
	_ = kube.ForEach(samples, func(_ int, d *DryRun) error {
		moved := d.DeepCopy()
		moved.SetNamespace(metav1.NamespaceDefault)
		_, err := r.API.DryRun(ctx, moved)
		if name := unreachableWebhook(err); name != "" && webhookCovers(ctx, r, name, namespaceLabels) {
			d.Err = err
		}
		return nil
	})
}

// unreachableWebhook returns the name of the webhook that the API server could not call, if that is the error.
func unreachableWebhook(err error) string {
	if !apierrors.IsInternalError(err) {
		return ""
	}
	_, rest, _ := strings.Cut(err.Error(), "failed calling webhook ")
	quoted, _ := strconv.QuotedPrefix(rest) // empty for any other error
	return strings.Trim(quoted, `"`)
}

// webhookCovers reports whether the webhooks of that name are certain to be called in a namespace with these labels.
func webhookCovers(ctx context.Context, r *run, name string, namespace labels.Set) (covers bool) {
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		objects, err := r.Cluster.List(ctx, admissionv1.SchemeGroupVersion.WithKind(kind))
		if err != nil {
			return false
		}
		// The two kinds agree on the fields that are read here.
		for _, configuration := range kube.AllAs[admissionv1.ValidatingWebhookConfiguration](objects, kind) {
			for _, hook := range configuration.Webhooks {
				if hook.Name != name {
					continue
				}
				selector, err := metav1.LabelSelectorAsSelector(hook.NamespaceSelector)
				if err != nil || !selector.Matches(namespace) || len(hook.MatchConditions) > 0 {
					return false
				}
				covers = true
			}
		}
	}
	return covers
}
