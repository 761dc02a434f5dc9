package kube

import (
	"slices"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

func owns(manager, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager:   manager,
		Operation: metav1.ManagedFieldsOperationApply,
		FieldsV1:  &metav1.FieldsV1{Raw: []byte(fields)},
	}
}

func managedBy(entries ...metav1.ManagedFieldsEntry) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetManagedFields(entries)
	return o
}

func TestWhoseSuspensionItIs(t *testing.T) {
	for name, c := range map[string]struct {
		suspended, annotated bool
		managers             []string
		want                 bool
	}{
		"ours":                               {true, true, []string{Manager}, true},
		"a person's":                         {true, false, []string{CLIManager}, false},
		"a person's, after resuming ours":    {true, true, []string{CLIManager}, false},
		"ours, and also in Git":              {true, true, []string{Manager, flux.Kustomize}, false},
		"resumed, with the annotation there": {false, true, []string{Manager}, false},
	} {
		k := &kustomizev1.Kustomization{Spec: kustomizev1.KustomizationSpec{Suspend: c.suspended}}
		if c.annotated {
			k.Annotations = map[string]string{SuspendedAnnotation: "true"}
		}
		k.ManagedFields = []metav1.ManagedFieldsEntry{owns("other", `{"f:spec":{"f:path":{}}}`)}
		for _, manager := range c.managers {
			k.ManagedFields = append(k.ManagedFields, owns(manager, `{"f:spec":{"f:suspend":{}}}`))
		}
		if got := SuspendedByFluxstrap(k); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAnObjectKeepsTheManagerThatAppliedIt(t *testing.T) {
	for manager, want := range map[string]string{flux.Kustomize: flux.Kustomize, CLIManager: ApplyManager} {
		object, live := managedBy(), managedBy(owns(manager, `{"f:spec":{}}`))
		live.SetLabels(map[string]string{flux.OwnerNameLabel: "root", flux.OwnerNamespaceLabel: "flux-system"})
		InheritOwnerLabels(object, live)
		if got := ManagerFor(object); got != want {
			t.Errorf("applied by %s: got %s, want %s", manager, got, want)
		}
	}
}

func TestLeftoverFields(t *testing.T) {
	dryRun := managedBy(
		owns(CLIManager, `{"f:spec":{"f:path":{},"f:ref":{"f:tag":{}}}}`),
		owns(ApplyManager, `{"f:spec":{"f:path":{}}}`),
		owns("a person", `{"f:spec":{"f:timeout":{}}}`))
	if got := LeftoverFields(managedBy(), dryRun); !slices.Equal(got, []string{".spec.ref.tag"}) {
		t.Errorf("got %q", got)
	}
}
