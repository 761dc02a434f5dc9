package diagnose

import (
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheFixForAFailedApply(t *testing.T) {
	const widget = "Widget/web/a dry-run failed: "
	rows := map[string]struct{ message, want string }{
		"the version is gone": {
			widget + "request to convert CR to an invalid group/version: acme.test/v1beta1",
			"the managedFields of Widget web/a name an API version that is no longer served",
		},
		"the old version lacks a field": {widget + ".spec.size: field not declared in schema", "MigrateAPIVersion=true"},
		"another cause":                 {widget + "spec.size: Invalid value", "correct Widget web/a in ./apps, then push"},
		"a wrong type":                  {widget + "cannot convert int64 to string", "correct Widget web/a"},
		"a missing permission": {
			widget + `widgets.acme.test "a" is forbidden: User "tenant" cannot patch resource`, "that permission",
		},
		"an immutable field of a Job": {"Job/web/a dry-run failed: field is immutable", "force: enabled"},
		"an immutable field of a claim": {
			"PersistentVolumeClaim/web/a dry-run failed: spec is immutable after creation", "can destroy data",
		},
		"an immutable field of a custom resource": {widget + "size is immutable", "can destroy data"},
		"a CRD of Flux drops its stored version": {
			"CustomResourceDefinition/alerts.notification.toolkit.fluxcd.io dry-run failed: status.storedVersions[1]",
			"--rollback",
		},
	}
	for name, row := range rows {
		t.Run(name, func(t *testing.T) {
			k := &kustomizev1.Kustomization{Spec: kustomizev1.KustomizationSpec{Path: "apps"}}
			k.Status.Conditions = []metav1.Condition{{
				Type: fluxmeta.ReadyCondition, Status: metav1.ConditionFalse,
				Message: row.message,
			}}
			if fix := applyFix(k); !strings.Contains(fix, row.want) {
				t.Errorf("got %q, want it to contain %q", fix, row.want)
			}
		})
	}
}
