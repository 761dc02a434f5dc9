package rules

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func TestADeletedHelmReleaseThatWaitsForAController(t *testing.T) {
	const deleted, installed = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}\n", "status: {storageNamespace: shop}\n"
	for _, tt := range []struct {
		release, controller string
		failures            int
	}{
		{deleted + installed, flux.Helm, 1},
		{deleted + installed, flux.Notification, 0},
		{deleted + installed + "spec: {suspend: true}", flux.Helm, 0},
		{deleted, flux.Helm, 0},
		{installed, flux.Helm, 0},
	} {
		s, release := &Pass{State: &state.State{}, Plan: &plan.Plan{}}, &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("kind: HelmRelease\n"+tt.release), release); err != nil {
			t.Fatal(err)
		}
		s.Cluster.Objects.Value, s.Plan.Choice.Components = []*unstructured.Unstructured{release}, []string{tt.controller}
		if got := deleting(s).Failures(); len(got) != tt.failures {
			t.Errorf("%+v: got %v", tt, got)
		}
	}
}
