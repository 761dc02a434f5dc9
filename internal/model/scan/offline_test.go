package scan

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestNothingIsFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("fetched %s", r.URL)
	}))
	defer server.Close()
	const plugin = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: 'URL'}"
	var scenarios []scenario
	for _, entry := range []string{
		"resources: [a.yaml, 'URL']", "bases: ['git::URL//base?ref=v1']", "components: ['URL']", "crds: ['URL']", "configurations: ['URL']",
		"generators: ['URL']", "transformers: ['URL']", "validators: ['URL']", "openapi: {path: 'URL'}", "replacements: [{path: 'URL'}]",
		"patches: [{path: 'URL'}]", "patchesStrategicMerge: ['URL']", "patchesJson6902: [{path: 'URL', target: {name: a}}]",
		"configMapGenerator: [{name: a, namespace: flux-system, behavior: merge, files: ['k=URL']}]",
		"configMapGenerator: [{name: a, namespace: flux-system, behavior: merge, env: 'URL'}]",
		"transformers: [plugin.yaml]", `transformers: ["` + plugin + `"]`,
	} {
		kustomization := entry
		if !strings.HasPrefix(entry, "resources") {
			kustomization += "\nresources: [a.yaml]"
		}
		url := server.URL + "/acme/base"
		scenarios = append(scenarios, scenario{
			name: entry,
			files: repo{
				"cluster/sub/kustomization.yaml": strings.ReplaceAll(kustomization, "URL", url),
				"cluster/sub/plugin.yaml":        strings.ReplaceAll(plugin, "URL", url),
				"cluster/sub/a.yaml":             configMap("a", ""),
			},
			want: []want{{objects: "a", unknown: url}},
		})
	}
	runScenarios(t, append(scenarios, scenario{
		name: "a patch on a remote object, from a folder above",
		files: repo{
			"cluster/kustomization.yaml": "resources: [../base, a.yaml]\npatches: [{path: p.yaml}]",
			"cluster/p.yaml":             configMap("remote", "k: v") + configMap("dropped", "") + "$patch: delete",
			"cluster/a.yaml":             configMap("a", "") + configMap("dropped", ""),
			"base/kustomization.yaml":    "resources: ['" + strings.Replace(server.URL, "//", "//user:token@", 1) + "/acme/base']",
		},
		want: []want{{objects: "a", unknown: "base/kustomization.yaml lists the remote " + server.URL + "/acme/base"}},
	}, scenario{
		name: "plugin configurations that are built",
		files: repo{
			"cluster/kustomization.yaml": "transformers: [../plugins]", "plugins/kustomization.yaml": "resources: [p.yaml]",
			"plugins/p.yaml": strings.ReplaceAll(plugin, "URL", server.URL),
		},
		want: []want{{unknown: "from the folder ../plugins"}},
	}, scenario{
		name:  "a file that looks like an address",
		files: repo{"cluster/kustomization.yaml": "resources: [app@v1/a.yaml]", "cluster/app@v1/a.yaml": configMap("a", "")},
		want:  []want{{objects: "a"}},
	}))
}

func TestRemote(t *testing.T) {
	for entry, want := range map[string]bool{
		"github.com/acme/base": true, "GitHub.com:acme/base": true, "git@git.test:acme/base": true, "ssh://git.test/acme/base": true,
		"file:///srv/base": true, "HTTPS://git.test/a.yaml": true,
		"../base": false, "app@prod.yaml": false, "./github.com/acme": false, "httproute.yaml": false, "": false,
	} {
		if remote.MatchString(entry) != want {
			t.Errorf("%q: want %t", entry, want)
		}
	}
}

func TestARemoteBaseHidesNoLocalFault(t *testing.T) {
	const address = "'https://git.test/crds.yaml'"
	beside := func(name, kustomization string, w want) scenario {
		return scenario{name: name, want: []want{w}, files: repo{
			"cluster/kustomization.yaml": kustomization, "cluster/a.yaml": configMap("a", ""),
			"cluster/again.yaml": configMap("a", ""), "cluster/bad.yaml": "a: [",
			"cluster/remote.yaml": configMap("remote", "k: v"), "cluster/ops.yaml": "- {op: remove, path: /data}",
		}}
	}
	lists := func(more string) string { return "resources: [" + address + ", a.yaml" + more + "]\n" }
	known := want{objects: "a", unknown: "git.test"}
	runScenarios(t, []scenario{
		beside("a missing file", lists(", gone.yaml"), want{err: "gone.yaml does not exist"}),
		beside("a missing patch", lists("")+"patches: [{path: gone.yaml}]", want{err: "gone.yaml does not exist"}),
		beside("invalid YAML", lists(", bad.yaml"), want{err: "bad.yaml:1: invalid YAML"}),
		beside("a duplicate", lists(", again.yaml"), want{err: "already registered"}),
		beside("a patch for its object", lists("")+"patches: [{path: remote.yaml}]", known),
		beside("a JSON patch for it", lists("")+
			"patchesJson6902: [{path: ops.yaml, target: {version: v1, kind: ConfigMap, name: remote}}]", known),
		beside("replicas for it", lists("")+"replicas: [{name: remote, count: 2}]", known),
	})
}
