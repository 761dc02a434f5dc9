package scan

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// aliasLevels returns a YAML mapping on one line. Each level refers nine times to the level before it.
func aliasLevels(levels int) string {
	text := "{a0: &a0 x"
	for i := range levels {
		text += fmt.Sprintf(", a%d: &a%[1]d [%s]", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	return text + "}"
}

// placesForYAML returns a repository for each way by which a build parses YAML, with the value in that place.
// Want is the place as an error must name it.
func placesForYAML(value string) map[string]struct {
	files repo
	want  string
} {
	const kustomization, other = "cluster/kustomization.yaml", "cluster/other.yaml"
	thing := func(spec string) string { return document("example.com/v1", "Thing", "a", "spec: "+spec) }
	plugin := func(kind, fields string) string { return document("builtin", kind, "plugin", fields) }
	listing := func(entries, otherContent string) repo {
		return repo{
			kustomization: "resources: [a.yaml]\n" + entries, "cluster/a.yaml": thing("{}"), other: otherContent,
		}
	}
	manifest := thing(value)
	patch := strconv.Quote(manifest)
	operations := strconv.Quote("- {op: add, path: /spec, value: " + value + "}")
	patcher := plugin("PatchTransformer", "patch: "+patch)
	patcherWithAliases := plugin("PatchTransformer", "path: a.yaml\nunused: "+value)
	fromFile := func(kind, fields string) repo { return listing("transformers: [other.yaml]", plugin(kind, fields)) }
	return map[string]struct {
		files repo
		want  string
	}{
		"a folder with no kustomization": {repo{"cluster/deep/a.yml": manifest}, "cluster/deep/a.yml"},
		"a resource":                     {repo{kustomization: "resources: [other.yaml]", other: manifest}, other},
		"a resource of a base": {
			repo{kustomization: "resources: [../base]", "base/Kustomization": "resources: [a]", "base/a": manifest},
			"base/a",
		},
		"a resource beside a remote base": {
			repo{kustomization: "resources: ['https://git.test/base', other.yaml]", other: manifest}, other,
		},
		"a patch file":    {listing("patches: [{path: other.yaml}]", manifest), other},
		"an inline patch": {listing("patches: [{patch: "+patch+"}]", ""), kustomization},
		"an escaped anchor": {
			listing("patches: [{patch: "+strings.ReplaceAll(patch, "&", `\x26`)+"}]", ""), kustomization,
		},
		"an inline JSON patch": {
			listing("patchesJson6902: [{target: {name: a}, patch: "+operations+"}]", ""), kustomization,
		},
		"an inline strategic merge patch":  {listing("patchesStrategicMerge: ["+patch+"]", ""), kustomization},
		"a patch in an inline transformer": {listing("transformers: ["+strconv.Quote(patcher)+"]", ""), kustomization},
		"an inline transformer": {
			listing("transformers: ["+strconv.Quote(patcherWithAliases)+"]", ""), kustomization,
		},
		"a transformer's patch":   {fromFile("PatchTransformer", "patch: "+patch), other},
		"a transformer's patches": {fromFile("PatchStrategicMergeTransformer", "patches: "+patch), other},
		"a transformer's paths":   {fromFile("PatchStrategicMergeTransformer", "paths: ["+patch+"]"), other},
		"a transformer's jsonOp": {
			fromFile("PatchJson6902Transformer", "target: {name: a}\njsonOp: "+operations), other,
		},
		"a patch in a Flux Kustomization": {
			repo{
				"cluster/apps.yaml": fluxObject("apps", "./apps", "patches: [{patch: "+patch+"}]"),
				"apps/a.yaml":       thing("{}"),
			},
			"spec.patches[0] of the Kustomization for apps",
		},
		"a substituted variable": {
			repo{
				"cluster/apps.yaml": fluxObject("apps", "./apps", "postBuild: {substitute: {spec: '"+value+"'}}"),
				"apps/a.yaml":       thing("${spec}"),
			},
			"apps/a.yaml",
		},
	}
}

func errorOfAnyBuild(t *testing.T, files repo) error {
	t.Helper()
	var err error
	for _, b := range mustRun(t, files, options(nil)).Builds() {
		err = errors.Join(err, b.Err)
	}
	return err
}

func TestNestedAliasesAreRefusedInEveryPlace(t *testing.T) {
	for name, c := range placesForYAML(aliasLevels(8)) {
		err := errorOfAnyBuild(t, c.files)
		if !errors.Is(err, flux.ErrLimit) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want a refusal that names %s", name, err, c.want)
		}
	}
}

func TestOrdinaryAliasesBuildInEveryPlace(t *testing.T) {
	for name, c := range placesForYAML(aliasLevels(2)) {
		if err := errorOfAnyBuild(t, c.files); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestNestedAliasesInAKustomizationFileAreRefused(t *testing.T) {
	for _, file := range []string{"cluster/kustomization.yaml", "cluster/base/kustomization.yaml"} {
		err := errorOfAnyBuild(t, repo{file: "metadata: " + aliasLevels(8)})
		if !errors.Is(err, flux.ErrLimit) || !strings.HasPrefix(err.Error(), file) {
			t.Errorf("%s: got %v", file, err)
		}
	}
}

func TestTheObjectsOfAllFilesInABuildCountTogether(t *testing.T) {
	half := strings.Repeat(configMap("a", ""), flux.MaxObjects/2+1)
	for _, files := range []repo{
		{"cluster/a.yaml": half, "cluster/b.yaml": half},
		{"cluster/a.yaml": half, "cluster/b.yaml": half, "cluster/kustomization.yaml": "resources: [a.yaml, b.yaml]"},
	} {
		err := errorOfAnyBuild(t, files)
		if !errors.Is(err, flux.ErrLimit) || !strings.HasPrefix(err.Error(), "cluster/b.yaml") {
			t.Errorf("with %d files: got %v", len(files), err)
		}
	}
}
