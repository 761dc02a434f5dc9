package rules_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// fluxAt is a Flux whose kustomize-controller has a real image name, and arguments that a patch adds.
func fluxAt(minor int, args ...string) files {
	deployment := strings.NewReplacer("labels:\n", "labels:\n    app.kubernetes.io/part-of: flux\n",
		"name: manager,", fmt.Sprintf("name: manager, image: 'kustomize-controller:v1.%d.1',", minor))
	list := "resources: [gotk-components.yaml, gotk-sync.yaml]\npatches:\n"
	for _, arg := range args {
		list += "- target: {kind: Deployment}\n  patch: '- {op: add, path: /spec/template/spec/containers/0/args/-, value: \"" + arg + "\"}'\n"
	}
	return files{
		components: deployment.Replace(controller(fmt.Sprintf("v2.%d.0", minor), "")), "cluster/flux-system/kustomization.yaml": list,
	}
}

func TestUpgradesInFiles(t *testing.T) {
	asks := func(version string) config.Config { return config.Config{Release: config.Release{Version: version}} }
	automation := files{"apps/auto.yaml": manifest("image.toolkit.fluxcd.io/v1", "ImageUpdateAutomation", "default/auto",
		"spec:\n  git:\n    commit:\n      messageTemplate: '{{ .Updated }}'")}
	inline := manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "default/web",
		"spec: {interval: 1h, chart: {kind: OCIRepository, spec: {url: 'oci://registry.test/web', ref: {tag: 1.0.0}}}}")
	const removed = "fail|flux.behaviour|from Flux 2.7, a commit template|apps/auto.yaml:8: ImageUpdateAutomation default/auto"
	table(t, map[string]row{
		"options that exist": {change: fluxAt(9, "--concurrent=8", "--feature-gates=GroupChangeLog=true,", "--kube-api-qps", "-1")},
		"a mistyped flag": {
			change: fluxAt(9, "--concurent=8"), want: []string{"fail|flux.arguments|write --concurrent|kustomization.yaml:4"},
		},
		"a mistyped gate": {
			change: fluxAt(9, "--feature-gates=GroupChangelogs=true"), want: []string{"fail|flux.arguments|write GroupChangeLog"},
		},
		"a gate of a later release": {
			change: fluxAt(4, "--feature-gates=GroupChangeLog=true"), want: []string{"fail|flux.arguments|Flux 2.5, which adds it"},
		},
		"a release that is newer than the table": {
			base: fluxAt(9), change: fluxAt(12, "--new"), want: []string{"unknown|flux.behaviour|after Flux 2.10"},
		},
		"a pull request that changes the version": {base: fluxAt(6).with(automation), change: fluxAt(7), want: []string{removed}},
		"a pull request that does not":            {base: fluxAt(6).with(automation), change: files{"apps/b.yaml": configMap("default/b", "")}},
		"a version that is asked for":             {change: fluxAt(6).with(automation), config: asks("v2.8.0"), want: []string{removed}},
		"a version that changes nothing": {
			change: fluxAt(9), config: asks("v2.10.0"), want: []string{"pass|flux.behaviour|no known change"},
		},
		"a version that is strict about variables": {
			change: fluxAt(8).with(files{
				"cluster/apps.yaml": kustomization("apps", "postBuild: {substitute: {a: b}}"), "apps/a.yaml": configMap("default/a", "a: 'x${UNSET}'"),
			}),
			config: asks("v2.9.5"), want: []string{"fail|build.variables|UNSET"},
		},
		"a HelmRelease with its own OCIRepository": {change: fluxAt(10).with(files{"apps/web.yaml": inline})},
	})
}

func TestUpgradesOfAFluxInstance(t *testing.T) {
	at := func(version string) files {
		return files{components: "", syncFile: "", "cluster/flux.yaml": instance("cluster", ", distribution: {version: "+version+"}")}
	}
	old := files{extra: manifest("source.toolkit.fluxcd.io/v1beta2", "HelmRepository", "default/a", "spec: {url: 'https://a.test'}")}
	alert := files{extra: manifest("notification.toolkit.fluxcd.io/v1beta2", "Provider", "default/a", "spec: {type: generic}")}
	unset := files{apps: kustomization("apps", "postBuild: {substitute: {a: b}}"), appsFile: configMap("default/a", "a: 'x${UNSET}'")}
	newest := config.Config{Release: config.Release{Version: "v2.9.5"}}
	with := func(base, more files) files {
		maps.Copy(base, more)
		return base
	}
	table(t, map[string]row{
		"its range loses an API version": {base: with(at("2.7.x"), old), change: at("2.9.x"), want: want("fail build.api-versions|2.8 and later")},
		"its range may have it":          {change: with(at("2.x"), old), want: want("warn build.api-versions")},
		"no release has it": {
			change: with(at("2.x"), files{extra: strings.Replace(old[extra], "v1beta2", "v1beta3", 1)}),
			want:   want("warn build.api-versions|no known Flux"),
		},
		"an older version is asked for": {
			change: at("2.9.x"), config: config.Config{Release: config.Release{Version: "v2.8.0"}},
			want: want("unknown flux.behaviour|was not used"),
		},
		"its range has it": {change: with(at("2.8.x"), alert)},
		"a version that lacks it is asked for": {
			change: with(at("2.7.x"), old), config: newest, want: want("warn flux.behaviour|v1beta2"),
		},
		"a strict version is asked for": {change: with(at("2.8.x"), unset), config: newest, want: want("fail build.variables|UNSET")},
	})
}
