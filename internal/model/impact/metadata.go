package impact

import (
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	namespaceKind     = schema.GroupKind{Kind: "Namespace"}
	claimKind         = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	volumeKind        = schema.GroupKind{Kind: "PersistentVolume"}
	accountKind       = schema.GroupKind{Kind: "ServiceAccount"}
	statefulSetKind   = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	crdKind           = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	helmReleaseKind   = helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind).GroupKind()
	kustomizationKind = kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind).GroupKind()
)

const (
	ownerNameKey      = "kustomize.toolkit.fluxcd.io/name"
	ownerNamespaceKey = "kustomize.toolkit.fluxcd.io/namespace"
	pruneKey          = "kustomize.toolkit.fluxcd.io/prune"
	reconcileKey      = "kustomize.toolkit.fluxcd.io/reconcile"
	ssaKey            = "kustomize.toolkit.fluxcd.io/ssa"
	helmPolicyKey     = "helm.sh/resource-policy"
)

// isIgnored reports whether a label or an annotation tells kustomize-controller not to touch an object.
func isIgnored(obj *unstructured.Unstructured) bool {
	marks := map[string]string{reconcileKey: kustomizev1.DisabledValue, ssaKey: kustomizev1.IgnoreValue}
	return ssautil.AnyInMetadata(obj, marks)
}

func hasPruneDisabled(obj *unstructured.Unstructured) bool {
	return ssautil.AnyInMetadata(obj, map[string]string{pruneKey: kustomizev1.DisabledValue})
}

// isUpdated reports whether kustomize-controller applies a manifest to an object that exists.
func isUpdated(live, manifest *unstructured.Unstructured) bool {
	createOnly := ssautil.AnyInMetadata(manifest, map[string]string{ssaKey: kustomizev1.IfNotPresentValue})
	return !createOnly && !isIgnored(manifest) && !isIgnored(live)
}

// isDeletableBy reports whether an object's owner labels and marks let a Kustomization delete it.
func isDeletableBy(k *kustomization, live *unstructured.Unstructured) bool {
	labels := live.GetLabels()
	owned := labels[ownerNameKey] == k.id.Name && labels[ownerNamespaceKey] == k.id.Namespace
	return owned && !hasPruneDisabled(live) && !isIgnored(live)
}

func isKeptByHelm(live *unstructured.Unstructured) bool {
	return strings.EqualFold(strings.TrimSpace(live.GetAnnotations()[helmPolicyKey]), "keep")
}

// survivesApply reports whether a field stays when kustomize-controller applies a manifest without it.
// The controller removes its own fields and those of kubectl, but not those of others, such as the flux CLI.
func survivesApply(live metav1.Object, field string) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		removed := entry.Manager == "kustomize-controller" || entry.Manager == "before-first-apply" ||
			strings.HasPrefix(entry.Manager, "kubectl")
		return !removed && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `"f:`+field+`"`)
	})
}

// isSuspendedAfter reports whether a Flux object is suspended after a manifest has been applied to it.
func isSuspendedAfter(live metav1.Object, suspendedNow bool, manifest *unstructured.Unstructured) bool {
	suspend, specified, _ := unstructured.NestedBool(manifest.Object, "spec", "suspend")
	if specified {
		return suspend
	}
	return suspendedNow && survivesApply(live, "suspend")
}

// definedKind returns the kind of a CRD's custom resources.
func definedKind(crd *unstructured.Unstructured) schema.GroupKind {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	return schema.GroupKind{Group: group, Kind: kind}
}
