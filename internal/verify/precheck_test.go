package verify

import (
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"sigs.k8s.io/yaml"
)

func TestTheObjectsThatARootWaitsFor(t *testing.T) {
	const inventory = `inventory: {entries: [{id: default_web_apps_Deployment, v: v1},
  {id: flux-system_apps_kustomize.toolkit.fluxcd.io_Kustomization, v: v1}]}`
	const complaint = `conditions: [{type: Healthy, status: "False",
  message: "timeout waiting for: [Kustomization/flux-system/apps status: 'InProgress']"}]`
	for name, row := range map[string]struct{ spec, status, want string }{
		"no wait": {},
		"wait":    {spec: "wait: true", want: "Deployment/default/web"},
		"a kind with its own health check": {
			spec: "wait: true, healthCheckExprs: [{apiVersion: apps/v1, kind: Deployment, current: 'true'}]",
		},
		"a child that Flux has complained of": {
			spec: "wait: true", status: complaint, want: "Deployment/default/web\nKustomization/flux-system/apps",
		},
	} {
		var root kustomizev1.Kustomization
		text := "{spec: {" + row.spec + "}, status: {" + inventory + ", " + row.status + "}}"
		if err := yaml.Unmarshal([]byte(text), &root); err != nil {
			t.Fatal(err)
		}
		if got := ssautils.FmtUnstructuredList(healthChecked(&root)); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}
