package impact

import (
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/model/operator"
)

var (
	namespaceKind     = schema.GroupKind{Kind: "Namespace"}
	claimKind         = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	volumeKind        = schema.GroupKind{Kind: "PersistentVolume"}
	secretKind        = schema.GroupKind{Kind: "Secret"}
	storageClassKind  = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	resourceSetKind   = schema.GroupKind{Group: operator.Group, Kind: operator.ResourceSetKind}
	instanceKind      = operator.InstanceKind().GroupKind()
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
	forceKey          = "kustomize.toolkit.fluxcd.io/force"
	setNameKey        = "resourceset." + operator.Group + "/name"
	setNamespaceKey   = "resourceset." + operator.Group + "/namespace"
	helmPolicyKey     = "helm.sh/resource-policy"
)

// isIgnored reports whether a label or an annotation tells kustomize-controller not to touch an object.
func isIgnored(obj *unstructured.Unstructured) bool {
	marks := map[string]string{reconcileKey: kustomizev1.DisabledValue, ssaKey: kustomizev1.IgnoreValue}
	return ssautil.AnyInMetadata(obj, marks)
}

// HasPruneDisabled reports whether a label or an annotation tells kustomize-controller not to prune an object.
func HasPruneDisabled(obj *unstructured.Unstructured) bool {
	return ssautil.AnyInMetadata(obj, map[string]string{pruneKey: kustomizev1.DisabledValue})
}

// isUpdated reports whether kustomize-controller applies a manifest to an object that exists.
func isUpdated(live, manifest *unstructured.Unstructured) bool {
	createOnly := ssautil.AnyInMetadata(manifest, map[string]string{ssaKey: kustomizev1.IfNotPresentValue})
	return !createOnly && !isIgnored(manifest) && !isIgnored(live)
}

func isForced(obj *unstructured.Unstructured, key string) bool {
	return ssautil.AnyInMetadata(obj, map[string]string{key: kustomizev1.EnabledValue})
}

func isSuspended(obj *unstructured.Unstructured) bool {
	suspended, _, _ := unstructured.NestedBool(obj.Object, "spec", "suspend")
	return suspended
}

// isDisabled reports whether a ResourceSet or a FluxInstance is suspended.
func isDisabled(obj *unstructured.Unstructured) bool {
	return strings.EqualFold(obj.GetAnnotations()[operator.ReconcileAnnotation], kustomizev1.DisabledValue)
}

func isDeletableByOperator(live *unstructured.Unstructured) bool {
	return !ssautil.AnyInMetadata(live, map[string]string{operator.PruneAnnotation: kustomizev1.DisabledValue})
}

// ownerOf returns the Kustomization that an object's labels specify.
func ownerOf(live *unstructured.Unstructured) object.ObjMetadata {
	owner := live.GetLabels()
	return kustomizationID(owner[ownerNamespaceKey], owner[ownerNameKey])
}

func ownerLabels(k object.ObjMetadata) labels.Set {
	return labels.Set{ownerNameKey: k.Name, ownerNamespaceKey: k.Namespace}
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
