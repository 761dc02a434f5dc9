package rules_test

import (
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

func TestPrerequisites(t *testing.T) {
	first := func(p config.Prerequisite) config.Config {
		return config.Config{Features: config.Features{Prerequisites: []config.Prerequisite{p}}}
	}
	besideItsChart := files{
		"charts/w/Chart.yaml": chartFile("w"), "charts/w/crds/w.yaml": widgetCRD,
		appsFile: release("w", "./charts/w") + widget(""),
	}
	ownVariables := files{
		apps:     kustomization("apps", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"),
		appsFile: configMap("flux-system/vars", "a: b"), "bootstrap/kustomization.yaml": "resources: [../" + appsFile + "]",
	}
	table(t, map[string]row{
		"the CRDs of a chart end a deadlock": {
			change: besideItsChart, config: first(config.Prerequisite{CRDsOf: "default/w"}),
			want: want("pass start.order|before Flux: crdsOf: default/w"),
		},
		"so does its release":         {change: besideItsChart, config: first(config.Prerequisite{HelmRelease: "default/w"})},
		"a folder supplies variables": {change: ownVariables, config: first(config.Prerequisite{Path: "bootstrap"})},
		"a HelmRelease that does not exist": {
			change: besideItsChart, config: first(config.Prerequisite{CRDsOf: "monitoring/w"}),
			want: want("fail prerequisite.source|which is default/w", "fail start.deadlock|crdsOf"),
		},
		"a folder that does not exist": {
			config: first(config.Prerequisite{Path: "bootstrap"}), want: want("fail prerequisite.source|folder bootstrap"),
		},
	})
}
