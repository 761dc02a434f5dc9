package scan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// variants lists what each file of a random repository may contain. It may also be absent.
func variants() map[string][]string {
	const patch = `patches: [{patch: '[{"op": "add", "path": "/data/p", "value": "1"}]', target: {kind: ConfigMap}}]`
	gitRepository := func(fields string) string {
		return source("GitRepository", "flux-system", "url: '"+fleetURL+"', ref: {branch: main}, "+fields)
	}
	return map[string][]string{
		"cluster/source.yaml": {
			gitRepository("ignore: /base/b.yaml"), gitRepository("recurseSubmodules: true"),
			gitRepository("sparseCheckout: [cluster, app]"),
			gitRepository("include: [{repository: {name: other}, toPath: app/included}]"),
		},
		"cluster/extra.yaml": {
			fluxObject("extra", "./app", "targetNamespace: shop"), fluxObject("extra", "./app", patch),
			fluxObject("extra", "./app", "components: [../part]", "ignoreMissingComponents: true"),
			fluxObject("extra", "./app", "decryption: {provider: sops}"), fluxObject("extra", "./app/sub"),
			fluxObject("extra", "./app/module"),
		},
		"cluster/vars.yaml":          {configMap("vars", "X: one"), configMap("vars", "X: two"), sopsSecret("vars", "X", ageKey)},
		".sourceignore":              {"a.yaml", "/base/", "/app/sub/", "kustomization.yaml"},
		"app/.sourceignore":          {"new.yaml", "!a.yaml"},
		"app/a.yaml":                 {configMap("a", "v: '1'"), configMap("a", "v: '2'"), sopsSecret("a", "k", ageKey)},
		"app/new.yaml":               {configMap("new", ""), configMap("new", "v: '1'"), "{"},
		"app/module":                 {gitlink},
		"app/included/i.yaml":        {configMap("i", "")},
		"app/sub/s.yaml":             {configMap("s", "")},
		"app/sub/kustomization.yaml": {"resources: [s.yaml]", "resources: [../../base]"},
		"app/kustomization.yaml": {
			"resources: [a.yaml, new.yaml]", "resources: [a.yaml, ../base]", "resources: [module, included]",
			"configMapGenerator: [{name: g, files: [../base/text]}]",
		},
		"base/kustomization.yaml": {"resources: [b.yaml]", "{resources: [b.yaml], namePrefix: x-}"},
		"base/kustomization.yml":  {"resources: [b.yaml]"},
		"base/b.yaml":             {configMap("b", "v: '${X}'"), configMap("b", "v: '${X}${Y}'")},
		"base/text":               {"one", "two"},
		"part/kustomization.yaml": {"{kind: Component, nameSuffix: -y}"},
	}
}

// outcome is all that a scan says about its builds.
func outcome(result *Result) string {
	var text strings.Builder
	for _, b := range result.Builds() {
		fmt.Fprintln(&text, b.Ref(), b.Err, b.Unknown, b.Partial, b.RemoteBase, b.Inputs, b.UsesSOPS)
		fmt.Fprintln(&text, b.Missing, b.Unset, len(b.Secrets), b.templates)
		for _, obj := range b.Objects {
			fmt.Fprintln(&text, " ", obj.File, obj.Encrypted, obj.DecryptErr, obj.Object)
		}
	}
	return text.String()
}

func TestACachedBuildIsWhatANewOneWouldBe(t *testing.T) {
	const postBuild = "postBuild: {substitute: {Z: z}, substituteFrom: " +
		"[{kind: ConfigMap, name: vars, optional: true}, {kind: Secret, name: vars, optional: true}]}"
	choices := variants()
	paths := slices.Sorted(maps.Keys(choices))
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 1))
		files := repo{"cluster/apps.yaml": fluxObject("app", "./app") + fluxObject("base", "./base", postBuild)}
		edit := func(name string) {
			if _, exists := files[name]; exists && random.IntN(2) == 0 {
				delete(files, name)
			} else {
				files[name] = choices[name][random.IntN(len(choices[name]))]
			}
		}
		for _, name := range paths {
			if random.IntN(2) == 0 {
				edit(name)
			}
		}
		cache := &Cache{}
		for _, i := range random.Perm(len(paths)) {
			edit(paths[i])
			opts := options(nil)
			opts.Decrypt, opts.Strict = random.IntN(8) == 0, random.IntN(2) == 0
			want := outcome(mustRun(t, files, opts))
			opts.Cache = cache
			if got := outcome(mustRun(t, files, opts)); got != want {
				t.Fatalf("seed %d, after an edit of %s in %q:\n got %s\nwant %s", seed, paths[i], files, got, want)
			}
		}
	}
}

func TestOnlyTheBuildsThatAnEditTouchesRunAgain(t *testing.T) {
	files := repo{
		"cluster/apps.yaml": fluxObject("a", "./a") + fluxObject("b", "./b"),
		"a/a.yaml":          configMap("a", ""),
		"b/b.yaml":          configMap("b", ""),
	}
	opts := options(nil)
	opts.Cache = &Cache{}
	before := mustRun(t, files, opts).Children
	isReused := func(builds []Build, i int) bool {
		return builds[i].Objects[0].Unstructured == before[i].Objects[0].Unstructured
	}

	files["b/c.yaml"] = configMap("c", "")
	if after := mustRun(t, files, opts).Children; !isReused(after, 0) || isReused(after, 1) {
		t.Errorf("reused a: %t, and b: %t; want only a", isReused(after, 0), isReused(after, 1))
	}
	for range keptScans {
		mustRun(t, repo{"cluster/a.yaml": configMap("a", "")}, opts)
	}
	if isReused(mustRun(t, files, opts).Children, 0) {
		t.Error("the cache has kept a build that no recent scan used")
	}
}

// With the race detector, this also shows that parallel builds leave kustomize's package variables alone.
func TestParallelBuildsAreWhatSingleOnesWouldBe(t *testing.T) {
	const containers = "spec: {template: {spec: {containers: [{name: %s}]}}}"
	const schema = `{"definitions": {"thing": {
		"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Thing"}],
		"properties": {"items": {"type": "array", "items": {"type": "object"},
			"x-kubernetes-patch-merge-key": "name", "x-kubernetes-patch-strategy": "merge"}}}}}`
	kustomizations := []string{
		"{resources: [../base], patches: [{path: ../patch.yaml}], namespace: shop}",
		"{resources: [../base], patches: [{path: ../patch.yaml}], openapi: {path: ../schema.json}}",
		"{bases: [../base], patchesStrategicMerge: [../patch.yaml], commonLabels: {a: b}}",
		"{resources: [../base, missing.yaml]}",
	}
	files := repo{
		"schema.json":             schema,
		"base/kustomization.yaml": "resources: [all.yaml]",
		"base/all.yaml": document("apps/v1", "Deployment", "web", fmt.Sprintf(containers, "a")) +
			document("example.com/v1", "Thing", "thing", "items: [{name: a}]"),
		"patch.yaml": document("apps/v1", "Deployment", "web", fmt.Sprintf(containers, "b")) +
			document("example.com/v1", "Thing", "thing", "items: [{name: b}]"),
	}
	var children []string
	for i := range minParallel {
		name := fmt.Sprint("app-", i)
		files[name+"/kustomization.yaml"] = kustomizations[i%len(kustomizations)]
		children = append(children, fluxObject(name, "./"+name))
	}
	files["cluster/apps.yaml"] = strings.Join(children, "")
	for i, parallel := range mustRun(t, files, options(nil)).Children {
		files["cluster/apps.yaml"] = children[i]
		want := outcome(&Result{Root: mustRun(t, files, options(nil)).Children[0]})
		if got := outcome(&Result{Root: parallel}); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestABuildNamesEveryMissingFileOfAKustomization(t *testing.T) {
	files := repo{
		"cluster/kustomization.yaml": "resources:\n- a.yaml\n- b.yaml\n- c.yaml\npatches:\n- path: d.yaml\n",
		"cluster/b.yaml":             configMap("b", ""),
	}
	want := "cluster/kustomization.yaml:2: cluster/a.yaml does not exist (also missing: cluster/c.yaml, cluster/d.yaml)"
	if err := mustRun(t, files, options(nil)).Root.Err; fmt.Sprint(err) != want {
		t.Errorf("got  %v\nwant %s", err, want)
	}
}
