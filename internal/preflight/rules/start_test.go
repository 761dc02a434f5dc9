package rules_test

import (
	"fmt"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

func TestStart(t *testing.T) {
	// two makes a fleet in which infra has the first objects, and apps the second.
	two := func(infra, app string, fields ...string) files {
		return files{
			"cluster/infra.yaml": kustomization("infra", "wait: true"), "infra/a.yaml": infra,
			apps: kustomization("apps", fields...), appsFile: app,
		}
	}
	const afterInfra, usesVars = "dependsOn: [{name: infra}]", "postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}"
	vars := configMap("flux-system/vars", "a: b")
	chart := files{"charts/w/Chart.yaml": chartFile("w"), "charts/w/crds/w.yaml": widgetCRD}
	ownVars := files{apps: kustomization("apps", usesVars), appsFile: vars}
	manyKeys := files{}
	for i := range 36 {
		name := fmt.Sprint("app", i)
		manyKeys["cluster/"+name+".yaml"], manyKeys[name+"/a.yaml"] = kustomization(name, decrypts), configMap("default/"+name, "")
	}
	table(t, map[string]row{
		"a resource beside its CRD": {change: files{appsFile: widgetCRD + widget("")}},
		"a resource beside the release that brings its CRD": {
			change: chart.with(files{appsFile: release("w", "./charts/w"), "apps/w.yaml": widget("")}),
			want:   want("fail start.deadlock|would wait|Widget.acme.test|HelmRelease default/w|@apps/w.yaml:3"),
		},
		"the same with a chart that cannot be read": {
			change: files{appsFile: release("db", "database") + release("w", "acme-operator") + widget("")},
			want:   want("warn start.deadlock|may wait|HelmRelease default/w may bring"),
		},
		"the same with the only chart": {change: files{appsFile: release("w", "x") + widget("")}, want: want("warn start.deadlock|may")},
		"a resource beside unrelated charts": {
			change: files{appsFile: release("a", "database") + release("b", "cache") + widget("")},
			want:   want("pass start.inputs|the CRDs of acme.test, for apps"),
		},
		"a resource after that release": {change: chart.with(two(release("w", "./charts/w"), widget(""), afterInfra))},
		"a resource with no dependsOn": {
			change: chart.with(two(release("w", "./charts/w"), widget(""))),
			want:   want("warn start.delay|flux-system/infra creates the CRD of Widget.acme.test, needed by apps"),
		},
		"a dependency that does not wait for its release": {
			change: chart.with(two(release("w", "./charts/w"), widget(""), afterInfra), files{"cluster/infra.yaml": kustomization("infra")}),
			want:   want("warn start.delay|wait: true"),
		},
		"each needs the other's CRD or Namespace, which Flux applies first": {
			change: two(widgetCRD+configMap("shop/b", ""), namespace("shop")+widget("")), want: want("warn start.delay|2 Kustomizations"),
		},
		"a Namespace from a dependent": {
			change: two(configMap("shop/b", ""), namespace("shop"), afterInfra),
			want:   want("fail start.deadlock|Namespace shop|flux-system/apps depends on"),
		},
		"many Namespaces from a dependent are one finding, and its own are none": {
			change: two(configMap("shop/b", "")+configMap("web/b", "")+configMap("later/b", ""),
				namespace("shop")+namespace("web")+namespace("own")+configMap("own/b", ""), afterInfra).
				with(files{"cluster/last.yaml": kustomization("last", "dependsOn: [{name: apps}]"), "last/a.yaml": namespace("later")}),
			want: want("fail start.deadlock|flux-system/infra would wait|also waits for Namespace"),
		},
		"a CRD that is late only because of another deadlock": {
			change: two(configMap("shop/b", "")+release("w", "acme"), namespace("shop")+widget(""), afterInfra),
			want:   want("fail start.deadlock|Namespace shop"),
		},
		"a Namespace from a release": {
			change: two(release("w", "w", "targetNamespace: shop", "install: {createNamespace: true}"), configMap("shop/b", ""), afterInfra),
		},
		"a Namespace from nowhere": {change: files{appsFile: configMap("shop/b", "")}, want: want("pass start.inputs|Namespace shop")},
		"a typo in a Namespace": {
			change: files{appsFile: namespace("shop") + configMap("shopp/b", "")},
			want:   want("warn start.inputs|Namespace shopp|did you mean shop?"),
		},
		"a typo in a ConfigMap with variables": {
			change: files{apps: kustomization("apps", usesVars) + configMap("flux-system/varss", "")},
			want:   want("warn start.inputs|ConfigMap flux-system/vars|did you mean varss?"),
		},
		"variables from outside, with a namesake in another namespace": {
			change: files{apps: kustomization("apps", usesVars) + configMap("default/vars", "")},
			want:   want("warn build.reference|it exists in namespace default", "pass start.inputs|ConfigMap flux-system/vars"),
		},
		"variables from itself": {
			change: ownVars, want: want("fail start.deadlock|which only it creates|`configMaps`|@cluster/apps.yaml:9"),
		},
		"variables from its child": {
			change: ownVars.with(files{appsFile: kustomization("child"), "child/a.yaml": vars}),
			want:   want("fail start.deadlock|only Kustomization flux-system/child creates"),
		},
		"variables from itself that the config supplies": {
			change: ownVars, config: config.Config{Features: config.Features{ConfigMaps: []config.Input{{Name: "vars"}}}},
		},
		"variables from its parent":  {change: files{apps: kustomization("apps", usesVars) + vars}},
		"variables from its sibling": {change: two(vars, configMap("default/a", ""), usesVars), want: want("warn start.delay|vars")},
		"a root that waits for its dependent": {
			change: files{syncFile: rootKustomization("wait: true"), apps: kustomization("apps", "dependsOn: [{name: flux-system}]")},
			want:   want("fail start.deadlock|is ready only when"),
		},
		"a parent that depends on its child": {
			change: files{apps: kustomization("apps", "dependsOn: [{name: child}]"), appsFile: kustomization("child"), "child/a": "a"},
			want:   want("fail start.deadlock|exists only after"),
		},
		"a key that is stored under its own encryption": {
			change: files{
				apps:     kustomization("apps", decrypts),
				appsFile: manifest("v1", "Secret", "flux-system/sops-age", "stringData: {a: "+ciphertext+"}"+sopsFields),
			},
			want: want("pass start.inputs|sops-age"),
		},
		"one key for many": {change: manyKeys, want: want("pass start.inputs|sops-age, for app0, and 35 more; config key `sops`")},
	})
}
