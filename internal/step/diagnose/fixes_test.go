package diagnose

import (
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheFixForAnOldVersionInManagedFields(t *testing.T) {
	rows := map[string]struct{ cause, want string }{
		"the version is gone": {
			"request to convert CR to an invalid group/version: acme.test/v1beta1",
			"the managedFields of Widget web/a name an API version that is no longer served",
		},
		"the old version lacks a field": {
			".spec.size: field not declared in schema", "MigrateAPIVersion=true",
		},
		"another cause": {"spec.size: Invalid value", "correct Widget web/a in ./apps, then push"},
	}
	for name, row := range rows {
		t.Run(name, func(t *testing.T) {
			k := &kustomizev1.Kustomization{Spec: kustomizev1.KustomizationSpec{Path: "apps"}}
			k.Status.Conditions = []metav1.Condition{{
				Type: fluxmeta.ReadyCondition, Status: metav1.ConditionFalse,
				Message: "Widget/web/a dry-run failed: " + row.cause,
			}}
			if fix := applyFix(k); !strings.Contains(fix, row.want) {
				t.Errorf("got %q, want it to contain %q", fix, row.want)
			}
		})
	}
}
