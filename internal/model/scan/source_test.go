package scan

import "testing"

func TestSources(t *testing.T) {
	app := configMap("a", "")
	reading := func(kind, name string) string { return "sourceRef: {kind: " + kind + ", name: " + name + "}" }
	viaGit := func(spec string) repo {
		return repo{"cluster/x.yaml": source("GitRepository", "other", spec) + fluxObject("apps", "./apps", reading("GitRepository", "other")), "apps/a.yaml": app}
	}
	viaGenerator := func(copies string) repo {
		return repo{"apps/base/a.yaml": app, "apps/prod.yaml": "resources: [../base/a.yaml]", "cluster/x.yaml": fluxObject("apps", "./prod", reading("ExternalArtifact", "bundle")) +
			document("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split",
				"spec: {sources: [{alias: git, kind: GitRepository, name: flux-system}], artifacts: [{name: bundle, copy: ["+copies+"]}]}")}
	}
	withSubmodule := repo{
		"cluster/x.yaml": fluxObject("apps", "./apps") + fluxObject("deep", "./vendor/base"), "vendor": gitlink,
		"apps/kustomization.yaml": "resources: [a.yaml, ../vendor/base]", "apps/a.yaml": app,
	}
	runScenarios(t, []scenario{{
		name:  "the same repository and branch under another name",
		files: viaGit("url: 'https://git.test/acme/fleet', ref: {name: refs/heads/main}, secretRef: {name: flux-system}"),
		want:  []want{{objects: "apps other"}, {name: "apps", objects: "a"}},
	}, {
		name:  "another branch",
		files: viaGit("url: " + fleetURL + ", ref: {branch: next}"),
		want:  []want{{objects: "apps other"}, {name: "apps", unknown: "GitRepository flux-system/other, which follows branch next"}},
	}, {
		name:  "another repository, whose Secret is nowhere",
		files: viaGit("url: 'https://git.test/acme/shop', ref: {branch: main}, secretRef: {name: shop}"),
		want:  []want{{objects: "apps other"}, {name: "apps", unknown: "GitRepository flux-system/other", missing: "Secret flux-system/shop"}},
	}, {
		name:  "an OCIRepository",
		files: repo{"cluster/x.yaml": source("OCIRepository", "oci", "url: 'oci://registry.test/a'") + fluxObject("apps", "./gone", reading("OCIRepository", "oci"))},
		want:  []want{{objects: "apps oci"}, {name: "apps", unknown: "OCIRepository flux-system/oci"}},
	}, {
		name: "a source that a later build yields",
		files: repo{
			"cluster/x.yaml": fluxObject("apps", "./apps", reading("GitRepository", "late")) + fluxObject("sources", "./sources"),
			"sources/s.yaml": source("GitRepository", "late", "url: "+fleetURL+", ref: {branch: main}"), "apps/a.yaml": app,
		},
		want: []want{{objects: "apps sources"}, {name: "apps", objects: "a"}, {name: "sources", objects: "late"}},
	}, {
		name:  "an ArtifactGenerator's simple copies",
		files: viaGenerator("{from: '@git/apps/base/**', to: '@artifact/base/'}, {from: '@git/apps/prod.yaml', to: '@artifact/prod/kustomization.yaml'}"),
		want:  []want{{objects: "apps split"}, {name: "apps", objects: "a"}},
	}, {
		name:  "an ArtifactGenerator's glob",
		files: viaGenerator("{from: '@git/apps/*/*.yaml', to: '@artifact/prod/'}"),
		want:  []want{{objects: "apps split"}, {name: "apps", unknown: "ExternalArtifact flux-system/bundle"}},
	}, {
		name:  "a submodule that is fetched",
		files: withSubmodule,
		tune:  func(o *Options) { o.Source.Spec.RecurseSubmodules = true },
		want:  []want{{objects: "apps deep"}, {name: "apps", objects: "a", unknown: "submodule vendor"}, {name: "deep", unknown: "submodule vendor"}},
	}, {
		name:  "a submodule that is not",
		files: withSubmodule,
		want:  []want{{objects: "apps deep"}, {name: "apps", err: "recurseSubmodules"}, {name: "deep", err: "recurseSubmodules"}},
	}, {
		name:  "an included repository",
		files: repo{"cluster/x.yaml": source("GitRepository", "flux-system", "include: [{repository: {name: shared}, toPath: cluster/shared}]")},
		want:  []want{{objects: "flux-system", unknown: "included GitRepository shared"}},
	}, {
		name:  "another cluster",
		files: repo{"cluster/x.yaml": fluxObject("apps", "./apps", "kubeConfig: {secretRef: {name: spoke}}"), "apps/a.yaml": app},
		want:  []want{{objects: "apps"}, {name: "apps", unknown: "another cluster"}},
	}, {
		name:  "parents come first, and a cycle ends",
		files: repo{"cluster/x.yaml": fluxObject("one", "./one") + fluxObject("two", "./cluster"), "one/x.yaml": fluxObject("three", "./one") + rootWith()},
		want:  []want{{objects: "one two"}, {name: "one", objects: "flux-system three"}, {name: "two", objects: "one two"}, {name: "three", objects: "flux-system three"}},
	}})
}
