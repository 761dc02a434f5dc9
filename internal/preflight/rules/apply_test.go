package rules_test

import (
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

const apps, appsFile = "cluster/apps.yaml", "apps/a.yaml"

func TestBuilds(t *testing.T) {
	const substitutes, fromSecret = "postBuild: {substitute: {a: b}}", "postBuild: {substituteFrom: [{kind: Secret, name: vars"
	usesZone := files{apps: kustomization("apps", substitutes), appsFile: configMap("default/a", `a: "${ZONE}"`)}
	remote := files{"apps/kustomization.yaml": "resources: [https://git.test/acme/base//app]"}
	sealed := manifest("v1", "Secret", "default/s", "stringData: {a: "+ciphertext+"}"+sopsFields)
	table(t, map[string]row{
		"nothing wrong": {want: want("pass build.root|2 Kustomizations", "pass start.order|1. flux-system\n2. apps")},
		"a typo": {
			change: files{appsFile: configMap("default/a", "") + "x: y\n  z: 1"},
			want:   want("fail build.child|flux-system/apps|Fix: correct apps/a.yaml:7|@apps/a.yaml:7"),
		},
		"a typo in the root": {change: files{"cluster/x.yaml": "a: [b"}, want: want("fail build.root|Fix: correct cluster/x.yaml:1")},
		"a typo in gotk-sync.yaml": {
			change: files{syncFile: "a: [b"}, want: want("fail build.root|@" + syncFile + ":1"),
		},
		"another tool's file": {change: files{"apps/values.yaml": "a: b"}, want: want("fail build.child|.sourceignore")},
		"one typo in a shared base": {
			change: files{
				apps: kustomization("apps") + kustomization("more"), "base/b.yaml": "a: [b",
				"apps/kustomization.yaml": "resources: [../base/b.yaml]", "more/kustomization.yaml": "resources: [../base/b.yaml]",
			},
			want: want("fail build.child|and 1 more with the same cause|@base/b.yaml:1"),
		},
		"a path that names nothing": {
			change: files{appsFile: "", "cluster/more.yaml": kustomization("more", "dependsOn: [{name: inside-apps}]"), "more/a": "a"},
			want:   want("fail build.child|path apps does not exist|@cluster/apps.yaml:8"),
		},
		"a fault in a suspended Kustomization": {
			change: files{apps: kustomization("apps", "suspend: true"), appsFile: ""}, want: want("warn build.child"),
		},
		"a remote base": {change: remote, want: want("unknown build.unknown|1 Kustomization with remote")},
		"a remote base under lockdown": {
			change: remote.with(files{components: controller("v2.9.5", "--no-remote-bases=true")}),
			want:   want("fail build.child|lockdown"),
		},
		"an unset variable": {change: usesZone, want: want("fail build.variables|${ZONE}|@apps/a.yaml:5")},
		"an unset variable before 2.9": {
			change: usesZone.with(files{components: controller("v2.8.8", "")}), want: want("warn build.variables|empty string"),
		},
		"a variable with a default": {change: usesZone.with(files{appsFile: configMap("default/a", `a: "${ZONE:=a}"`)})},
		"a variable from outside": {
			change: usesZone.with(files{apps: kustomization("apps", fromSecret+"}]}")}),
			want:   want("pass start.inputs|Secret flux-system/vars, for apps; config key `secrets`"),
		},
		"a variable that may come from outside": {
			change: usesZone.with(files{apps: kustomization("apps", fromSecret+", optional: true}], substitute: {a: b}}")}),
		},
		"a SOPS Secret":                 {change: files{appsFile: sealed}, want: want("fail build.decryption|refuses|@apps/a.yaml:6")},
		"a SOPS Secret with decryption": {change: files{appsFile: sealed, apps: kustomization("apps", decrypts)}},
		"a SOPS file in a generator": {
			change: files{
				"apps/kustomization.yaml": "secretGenerator: [{name: s, namespace: default, envs: [s.env]}]",
				"apps/s.env":              "password=" + strings.Trim(ciphertext, `"`),
			},
			want: want("fail build.decryption|store the ciphertext"),
		},
		"a SOPS object for another operator": {change: files{appsFile: widget("a: "+ciphertext) + sopsFields}},
		"a SOPS Secret in the root, with sops in the config": {
			change: files{"cluster/s.yaml": sealed}, config: config.Config{HasFeatures: true, Features: config.Features{SOPS: &config.SOPS{}}},
		},
		"decryption in a Flux folder that the path leaves out": {
			change: files{
				"cluster/kustomization.yaml": "resources: [s.yaml]", "cluster/s.yaml": sealed,
				"cluster/flux-system/kustomization.yaml": "resources: [gotk-sync.yaml]\npatches: [{target: {kind: Kustomization}, " +
					"patch: '- {op: add, path: /spec/decryption, value: {provider: sops}}'}]",
			},
		},
	})
}

func TestSchemas(t *testing.T) {
	app := func(text string) files { return files{appsFile: text} }
	container := func(fields string) string {
		return deployment("default/d", "template:\n    spec:\n      containers:\n      - name: c\n        "+fields)
	}
	hidden := files{apps: kustomization("apps", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}")}
	many := files{apps: kustomization("apps", `patches: [{target: {kind: Deployment}, patch: '- {op: add, path: /spec/replicas, value: x}'}]`)}
	for _, name := range strings.Fields("a b c d e") {
		many["apps/"+name+".yaml"] = deployment("default/"+name, "paused: true")
	}
	table(t, map[string]row{
		"a wrong type": {
			change: app(deployment("default/d", "paused: true\n  replicas: two")),
			want:   want("fail build.schema|spec.replicas: expected numeric|@apps/a.yaml:7"),
		},
		"a number as a variable's value": {
			change: app(container("env: [{name: A, value: 1}]")), want: want("fail build.schema|expected string|@apps/a.yaml:10"),
		},
		"a repeated key in a list": {
			change: app(container("env: [{name: A}, {name: A}]")), want: want("fail build.schema|duplicate entries"),
		},
		"one port for two protocols": {change: app(container("ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]"))},
		"a number as a quantity":     {change: app(container("resources: {limits: {cpu: 0.5}}"))},
		"a wrong quantity":           {change: app(container("resources: {limits: {memory: 1GB}}")), want: want("fail build.schema|quantities")},
		"a field that Flux drops": {
			change: app(container("limits: {cpu: 1}")), want: want("warn build.schema|containers[0].limits|@apps/a.yaml:10"),
		},
		"an unknown field of a Role": {
			change: app(manifest("rbac.authorization.k8s.io/v1", "Role", "default/r", "rules: [{verb: [get]}]")),
			want:   want("fail build.schema|unknown field rules[0].verb"),
		},
		"a status that Flux drops": {change: app(deployment("default/d", "paused: true") + "status: {replicas: x}")},
		"data that is not base64": {
			change: app(manifest("v1", "Secret", "default/s", "data: {a: not base64}")), want: want("fail build.schema|base64"),
		},
		"no namespace":      {change: app(configMap("a", "")), want: want("fail build.schema|metadata.namespace is missing")},
		"a targetNamespace": {change: files{appsFile: configMap("a", ""), apps: kustomization("apps", "targetNamespace: default")}},
		"a variable that nothing substitutes": {
			change: app(configMap("default/${APP}", "")), want: want("fail build.schema|substitutes no variables"),
		},
		"a misspelled kind": {change: app(manifest("apps/v1", "Deploymnt", "default/d", "")), want: want("fail build.schema|no kind")},
		"a removed version": {
			change: app(manifest("batch/v1beta1", "CronJob", "default/c", "")), want: want("warn build.api-versions|1.25"),
		},
		"a custom resource": {change: app(widgetCRD + widget("size: 1"))},
		"an invalid one":    {change: app(widgetCRD + widget("size: x, colour: red")), want: want("fail build.schema|colour|integer")},
		"one with no CRD":   {change: app(widget("size: x")), want: want("unknown build.unknown|1 object whose CRD")},
		"a version not served": {
			change: app(widgetCRD + strings.Replace(widget(""), "/v1", "/v2", 1)), want: want("fail build.api-versions|acme.test/v2"),
		},
		"a value that is not known": {change: hidden.with(app(widgetCRD + widget(`size: "${SIZE}"`)))},
		"an unknown field beside it": {
			change: hidden.with(app(widgetCRD + widget(`size: "${SIZE}", colour: red`))), want: want("fail build.schema|colour"),
		},
		"a Flux kind with no CRD in Git": {
			change: files{apps: strings.Replace(kustomization("apps"), "prune", "prun", 1)},
			want:   want("fail build.schema|unknown field spec.prun|spec.prune is required|@cluster/apps.yaml:7"),
		},
		"one patch that breaks many": {change: many, want: want("fail build.schema|4 more with the same cause|also in apps/b.yaml")},
	})
}

func TestReferences(t *testing.T) {
	more := func(fields ...string) files {
		return files{"cluster/more.yaml": kustomization("more", fields...), "more/b.yaml": configMap("default/b", "")}
	}
	const other = "sourceRef: {kind: GitRepository, name: other}"
	otherRepository := files{"cluster/other.yaml": gitRepository("other", "https://git.test/acme/other") + kustomization("other", other)}
	table(t, map[string]row{
		"a dependency": {change: more("dependsOn: [{name: apps}]"), want: want("pass start.order|3. more")},
		"a misspelled one": {
			change: more("dependsOn: [{name: app}]", "wait: true").with(files{apps: kustomization("apps", "dependsOn: [{name: app}]")}),
			want:   want("fail build.reference|flux-system/app does not exist|2 objects|@cluster/apps.yaml:9"),
		},
		"one in another namespace": {
			change: more("dependsOn: [{name: apps, namespace: default}]"), want: want("fail build.reference|did you mean flux-system/apps?"),
		},
		"one that another repository may contain": {
			change: more("dependsOn: [{name: database}]").with(otherRepository), want: want("unknown build.unknown|1 reference"),
		},
		"a source that names nothing": {change: more(other), want: want("fail build.reference|GitRepository flux-system/other")},
		"a second source for this repository": {
			change: more(other).with(files{"cluster/o.yaml": gitRepository("other", "https://git.test/acme/fleet.git"), "more/b.yaml": "a: ["}),
			want:   want("fail build.child|more/b.yaml"),
		},
		"a source across namespaces under lockdown": {
			change: files{
				components: controller("v2.9.5", "--no-cross-namespace-refs=true"),
				apps: strings.Replace(kustomization("apps", "sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}"),
					`"flux-system"`, "default", 1),
			},
			want: want("fail build.reference|lockdown"),
		},
		"a release's dependency": {
			change: files{appsFile: release("web", "web", "dependsOn: [{name: database}]")}, want: want("fail build.reference|HelmRelease default/database"),
		},
		"a chart's path": {change: files{appsFile: release("web", "./charts/web")}, want: want("fail build.reference|no chart in charts/web")},
		"a cycle": {
			change: more("dependsOn: [{name: apps}]").with(files{apps: kustomization("apps", "dependsOn: [{name: more}]")}),
			want:   want("fail build.cycle|apps → more → apps|@cluster/apps.yaml:9"),
		},
		"a cycle of one": {change: more("dependsOn: [{name: more}]"), want: want("fail build.cycle|more → more")},
		"a cycle of releases": {
			change: files{appsFile: release("a", "a", "dependsOn: [{name: b}]") + release("b", "b", "dependsOn: [{name: a}]")},
			want:   want("fail build.cycle|HelmRelease default/a depends on b"),
		},
		"one object twice": {change: more().with(files{"more/b.yaml": configMap("default/a", "a: b")}), want: want("warn build.duplicate")},
		"two versions in one build, after substitution": {
			change: files{
				apps:     kustomization("apps", "postBuild: {substitute: {NAME: a}}"),
				appsFile: configMap("default/a", "a: b") + configMap("default/${NAME}", "a: c"),
			},
			want: want("fail build.duplicate|apps contains two different versions"),
		},
		"two versions of one object": {
			change: more().with(files{"more/b.yaml": configMap("default/a", "a: c")}), want: want("fail build.duplicate|overwrite|@more/b.yaml:4"),
		},
	})
}
