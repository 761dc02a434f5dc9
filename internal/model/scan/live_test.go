package scan

import (
	"reflect"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/yaml"
)

func parseAll[T any](t *testing.T, manifests []string) []*T {
	t.Helper()
	var all []*T
	for _, manifest := range manifests {
		typed := new(T)
		if err := yaml.Unmarshal([]byte(manifest), typed); err != nil {
			t.Fatal(err)
		}
		all = append(all, typed)
	}
	return all
}

// summary writes each build as "name=objects", with "?" if its source is unknown.
func summary(builds []Build) string {
	var words []string
	for _, b := range builds {
		word := b.Kustomization.Name + "=" + names(b.Objects)
		if b.SourceUnknown {
			word += "?"
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

func TestBuildsUnderLiveSpecs(t *testing.T) {
	const fromManual = "sourceRef: {kind: GitRepository, name: manual}"
	manual := func(fields string) []string {
		return []string{source("GitRepository", "manual", "url: '"+fleetURL+"', ref: {branch: main}, "+fields)}
	}
	files := repo{
		"cluster/apps.yaml": fluxObject("apps", "./new") + fluxObject("tenant", "./new", fromManual),
		"new/a.yaml":        configMap("a", ""),
		"old/b.yaml":        configMap("b", ""),
		"parent/child.yaml": fluxObject("child", "./old"),
		"vars/vars.yaml":    configMap("vars", "NAME: leaked"),
		"uses/c.yaml":       configMap("${NAME:=default}", ""),
	}
	optionalVars := "postBuild: {substitute: {A: b}, substituteFrom: [{kind: ConfigMap, name: vars, optional: true}]}"
	for _, tc := range []struct {
		name               string
		live, sources      []string
		wantLive, wantFrom string
	}{
		{name: "the build would be the same", live: []string{fluxObject("apps", "new/", "prune: true")}},
		{name: "the path differs", live: []string{fluxObject("apps", "./old")}, wantLive: "apps=b"},
		{
			name: "no build yields it", live: []string{fluxObject("other", "./parent")}, wantLive: "other=child",
			wantFrom: "child=b",
		},
		{name: "its source is not known", live: []string{fluxObject("other", "./old", fromManual)}, wantLive: "other=?"},
		{
			name: "its source is live", live: []string{fluxObject("tenant", "./old", fromManual)}, sources: manual(""),
			wantLive: "tenant=b", wantFrom: "tenant=a",
		},
		{
			name: "its live source is suspended", live: []string{fluxObject("other", "./old", fromManual)},
			sources: manual("suspend: true"), wantLive: "other=?",
		},
		{
			name:     "a live build gives no variables to another",
			live:     []string{fluxObject("one", "./vars"), fluxObject("two", "./uses", optionalVars)},
			wantLive: "one=vars, two=${NAME}*",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			opts := options(nil)
			without := mustRun(t, files, opts)
			opts.Live = parseAll[kustomizev1.Kustomization](t, tc.live)
			opts.LiveSources = parseAll[sourcev1.GitRepository](t, tc.sources)
			result := mustRun(t, files, opts)
			live, from := summary(result.Live), summary(result.FromLive)
			if live != tc.wantLive || from != tc.wantFrom {
				t.Errorf("got %q and %q, want %q and %q", live, from, tc.wantLive, tc.wantFrom)
			}
			if !reflect.DeepEqual(result.Builds(), without.Builds()) {
				t.Errorf("the other builds changed from %s to %s", summary(without.Builds()), summary(result.Builds()))
			}
		})
	}
}
