package rules_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

func instance(path, more string) string {
	return manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux-system/flux",
		"spec: {sync: {url: 'https://git.test/acme/fleet', ref: refs/heads/main, path: "+path+"}"+more+"}")
}

func TestChanges(t *testing.T) {
	claim := manifest("v1", "PersistentVolumeClaim", "shop/data", "")
	shop := files{"cluster/shop.yaml": namespace("shop"), "apps/claim.yaml": claim}
	nested := files{appsFile: kustomization("child", decrypts), "child/a.yaml": namespace("shop") + claim + configMap("shop/a", "")}
	generator := func(value string) files {
		return files{"apps/kustomization.yaml": "configMapGenerator: [{name: g, namespace: default, literals: [a=" + value + "]}]"}
	}
	noFlux := files{components: "", syncFile: ""}
	table(t, map[string]row{
		"no change": {base: files{}, want: want("pass plan.changes|since 0123456: 0 objects added, 0 changed, 0 deleted")},
		"one added and one changed": {
			base: files{}, change: files{appsFile: configMap("default/a", "a: c") + configMap("default/b", "")},
			want: want("pass plan.changes|1 object added, 1 changed, 0 deleted"),
		},
		"a new cluster": {
			base: files{}, change: files{"next/flux.yaml": instance("next", "")}, want: want("pass plan.changes|1 object added, 0 changed, 0 deleted"),
		},
		"a generated name": {base: generator("b"), change: generator("c"), want: want("pass plan.changes|0 objects added, 1 changed, 0 deleted")},
		"a cascade, with the most serious first": {
			base: nested, change: files{apps: ""},
			want: want("fail plan.deletes|will delete 2 objects, which can destroy data\n"+
				"Namespace/shop is deleted together with Kustomization/flux-system/child\nPersistentVolumeClaim/shop/data",
				"warn plan.deletes|will delete 3 objects|Kustomization/flux-system/apps is pruned by Kustomization/flux-system/flux-system"),
		},
		"a Kustomization whose key is outside Git": {
			base: nested, change: files{"child/a.yaml": namespace("shop") + claim}, want: want("warn plan.deletes|will delete 1 object"),
		},
		"a Namespace takes another's objects": {
			base: shop, change: files{"cluster/shop.yaml": ""},
			want: want("fail plan.deletes|PersistentVolumeClaim/shop/data is deleted together with Namespace/shop"),
		},
		"a protected object": {
			base:   files{"apps/b.yaml": strings.Replace(namespace("b"), "{", "{annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}, ", 1)},
			change: files{"apps/b.yaml": ""},
		},
		"a renamed Kustomization": {
			base: files{}, change: files{apps: strings.Replace(kustomization("apps"), `"apps"`, "renamed", 1)},
			want: want("warn plan.deletes|ConfigMap/default/a may be deleted"),
		},
		"a build that fails deletes nothing": {base: files{}, change: files{appsFile: "a: ["}, want: want("fail build.child", "pass plan.changes|0 deleted\n\nFix")},
		"Flux's folder is no longer listed": {
			base: files{}, change: files{"cluster/kustomization.yaml": "resources: [apps.yaml]"},
			want: want("fail plan.deletes-flux|Deployment/flux-system/kustomize-controller", "warn plan.deletes|Kustomization/flux-system/apps"),
		},
		"Flux's files are removed":        {base: files{}, change: noFlux, want: want("fail plan.deletes-flux", "warn plan.deletes")},
		"the cluster's folder is removed": {base: files{}, change: files{components: "", syncFile: "", apps: ""}, want: want("warn plan.stalls|is gone")},
		"the FluxInstance is removed": {
			base: files{components: "", syncFile: "", "cluster/flux.yaml": instance("cluster", "")}, change: files{"cluster/flux.yaml": ""},
			want: want("fail plan.deletes-flux|FluxInstance"),
		},
	})
}

func TestEveryClusterIsFound(t *testing.T) {
	sync := func(path string) string { return strings.Replace(rootKustomization(), "./cluster", path, 1) }
	values := "instance: {sync: {url: 'https://git.test/acme/fleet', path: %s}}"
	repository := files{
		"a/flux-system/gotk-sync.yaml": "\ufeff" + strings.ReplaceAll(sync("./a"), "\n", "\r\n"),
		"0/flux-system/gotk-sync.yaml": sync("./a"),
		"b/flux/gotk-sync.yaml":        "# flux bootstrap fills this in",
		"plain.yaml":                   instance("./c", ", distribution: {version: 2.7.x}"),
		"release.yaml":                 release("flux", "flux-instance", "values: {"+strings.Replace(values, "%s", "d", 1)+"}"),
		"values.yml":                   strings.Replace(values, "%s", "e", 1),
		"template.yaml":                instance("'clusters/${NAME}'", ""),
	}
	roots, err := model.Roots(repository)
	if err != nil {
		t.Fatal(err)
	}
	fleet := &config.Config{Fleet: []config.Cluster{
		{Member: config.Member{Name: "new"}, Config: &config.Config{Target: config.Target{Path: "f"}}},
		{Member: config.Member{Name: "old"}, Config: &config.Config{Target: config.Target{Path: "b"}}},
	}}
	var got []string
	for _, target := range preflight.Targets(fleet, roots, nil, "") {
		root := target.Root
		got = append(got, strings.Join([]string{target.Name, root.Path(), root.File, root.Kustomization.Name, root.Version}, " "))
	}
	want := []string{
		"new f  flux-system v2.9.5", "old b b/flux/gotk-sync.yaml flux ", "a a a/flux-system/gotk-sync.yaml flux-system ",
		"c c plain.yaml flux-system v2.7.0", "d d release.yaml default v2.9.5", "e e values.yml flux-system v2.9.5",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAClusterWithoutItsFolder(t *testing.T) {
	table(t, map[string]row{
		"a misspelled path": {
			change: files{syncFile: strings.Replace(rootKustomization(), "./cluster", "./clutser", 1)},
			want:   want("fail build.root|clutser does not exist"),
		},
		"a misspelled --path": {config: config.Config{Target: config.Target{Path: "nowhere"}}, want: want("fail build.root|nowhere")},
		"an archived copy": {
			change: files{"archive/old/flux-system/gotk-sync.yaml": strings.Replace(rootKustomization(), "./cluster", "./old", 1)},
			want:   want("unknown build.unknown|is a copy"),
		},
		"a path in an OCI artifact": {
			change: files{"x.yaml": strings.Replace(instance("prod", ""), "url:", "kind: OCIRepository, url:", 1)},
			want:   want("unknown build.unknown|artifact"),
		},
	})
}

func TestAnUnsetVariableFailsOnlyIfTheOperatorSelectsAStrictFlux(t *testing.T) {
	with := func(distribution, status string) row {
		return row{want: want(status + " build.variables"), change: files{
			components: "", syncFile: "", "cluster/flux.yaml": instance("cluster", ", distribution: {"+distribution+"}"),
			apps: kustomization("apps", "postBuild: {substitute: {A: a}}"), appsFile: configMap("default/a", "a: '${B}'"),
		}}
	}
	const pinned = "artifact: 'oci://registry.test/manifests:v0.46.0'"
	rows := map[string]row{
		"the newest":                      with("version: 2.x, artifact: 'oci://registry.test/manifests:latest'", "fail"),
		"the newest of an older artifact": with("version: 2.x, "+pinned, "warn"),
		"one minor release of that":       with("version: 2.9.x, "+pinned, "fail"),
		"an earlier release":              with("version: '~2.7.3'", "warn"),
	}
	table(t, rows)
}
