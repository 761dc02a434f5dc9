package kube

import (
	"cmp"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Field managers.
const (
	// ApplyManager starts with "kubectl" because kustomize-controller takes over
	// the fields of such managers: a field later removed from Git is then really removed.
	ApplyManager = "kubectl-fluxstrap"
	// Manager owns what kustomize-controller must leave alone, such as a request to reconcile.
	Manager = "fluxstrap"
	// CLIManager is the flux CLI.
	CLIManager = "flux"
)

// SuspendedAnnotation marks a suspension that fluxstrap made.
const SuspendedAnnotation = "fluxstrap/paused"

// ReplacedKeyAnnotation has the age recipient that a rotation has yet to remove from a Secret.
const ReplacedKeyAnnotation = "fluxstrap/replaced-age-key"

// SuspendedByFluxstrap reports whether a run that did not finish left a Kustomization suspended.
// The annotation is not enough: it stays when a person resumes the Kustomization, and later suspends it again.
func SuspendedByFluxstrap(k *kustomizev1.Kustomization) bool {
	marked := k.Spec.Suspend && k.Annotations[SuspendedAnnotation] != ""
	return marked && slices.Equal(ManagersOf(k, "spec", "suspend"), []string{Manager})
}

// InheritOwnerLabels copies kustomize-controller's owner labels from the live object, so that the object is
// applied under that field manager. Under another, a field that Git no longer has would stay.
func InheritOwnerLabels(object, live *unstructured.Unstructured) {
	if live == nil || appliedFields(live, flux.Kustomize).Empty() {
		return
	}
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{
		flux.OwnerNameLabel:      live.GetLabels()[flux.OwnerNameLabel],
		flux.OwnerNamespaceLabel: live.GetLabels()[flux.OwnerNamespaceLabel],
	}))
}

// ManagerFor returns the field manager under which an object is applied.
func ManagerFor(object *unstructured.Unstructured) string {
	if object.GetLabels()[flux.OwnerNameLabel] != "" {
		return flux.Kustomize
	}
	return ApplyManager
}

// LeftoverFields lists the fields that the flux CLI or the Flux Operator applied and that the object no longer has,
// given its dry run.
func LeftoverFields(object, dryRun *unstructured.Unstructured) (fields []string) {
	ours := appliedFields(dryRun, ManagerFor(object))
	theirs := appliedFields(dryRun, CLIManager).Union(appliedFields(dryRun, Operator))
	for path := range theirs.Difference(ours).Leaves().All() {
		fields = append(fields, path.String())
	}
	return fields
}

// ManagersOf lists the field managers that own a field, or a part of it.
func ManagersOf(object metav1.Object, path ...string) (managers []string) {
	for _, entry := range object.GetManagedFields() {
		fields, owned := fieldsIn(entry), false
		for _, name := range path {
			element := fieldpath.PathElement{FieldName: &name}
			owned = fields.Members.Has(element)
			fields = fields.WithPrefix(element)
		}
		if owned || !fields.Empty() {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

func appliedFields(object metav1.Object, manager string) *fieldpath.Set {
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply {
			return fieldsIn(entry)
		}
	}
	return fieldpath.NewSet()
}

func fieldsIn(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields, _ := ssa.FieldsToSet(*cmp.Or(entry.FieldsV1, &metav1.FieldsV1{})) // the server wrote it
	return &fields
}
