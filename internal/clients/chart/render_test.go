package chart

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func tryRender(t *testing.T, files tree, spec string, gates Gates) (*Rendered, error) {
	t.Helper()
	hr := helmRelease(t, spec)
	origin := Origin{Files: app("1.0.0", files), Chart: "./app"}
	return (&Client{}).Render(t.Context(), Release{HelmRelease: hr, Origin: origin, Values: hr.GetValues(), Gates: gates}, nil)
}

func render(t *testing.T, files tree, spec string, gates Gates) *Rendered {
	t.Helper()
	rendered, err := tryRender(t, files, spec, gates)
	check(t, err)
	return rendered
}

const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {{ toJson .Values }}}"

func TestRenderSortsTheObjects(t *testing.T) {
	r := render(t, tree{
		"crds/widget.yaml": "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets}, " +
			"spec: {group: example.com, names: {kind: Widget}, versions: [{name: v1, served: true}]}}",
		"templates/widget.yaml": `{{ if .Capabilities.APIVersions.Has "example.com/v1/Widget" }}` +
			"{apiVersion: example.com/v1, kind: Widget, metadata: {name: first}}{{ end }}",
		"templates/hook.yaml":    passwordHook,
		"templates/test.yaml":    "{apiVersion: v1, kind: Pod, metadata: {name: test, annotations: {helm.sh/hook: test}}}",
		"templates/ignored.yaml": "{{ fail }}",
		".helmignore":            "ignored.yaml",
	}, "commonMetadata: {labels: {team: platform}}", Gates{})
	if len(r.CRDs) != 1 || len(r.Objects) != 1 || len(r.Hooks) != 1 {
		t.Fatalf("want one of each, got CRDs %v, objects %v and hooks %v", r.CRDs, r.Objects, r.Hooks)
	}
	wantText(t, fmt.Sprint(r.Objects[0].GetLabels()),
		"helm.toolkit.fluxcd.io/name:app helm.toolkit.fluxcd.io/namespace:apps team:platform")
}

func TestAChartInGitGetsItsValuesFilesAndDependencies(t *testing.T) {
	files := app("1.0.0", tree{"values.yaml": "{a: default, b: default}", "edge.yaml": "b: edge", "templates/a.yaml": settings})
	maps.Copy(files, tree{
		"top/Chart.yaml": "{apiVersion: v2, name: top, version: 2.0.0, " +
			"dependencies: [{name: app, version: 1.0.0, repository: 'file://../app'}]}",
	})
	for want, o := range map[string]Origin{
		"app 1.0.0+1 map[a:default b:edge]": {Chart: "app", ValuesFiles: []string{"app/values.yaml", "app/edge.yaml"}},
		"top 2.0.0 map[a:default b:default": {Chart: "top"},
	} {
		o.Files = files
		r, err := (&Client{}).Render(t.Context(), Release{HelmRelease: helmRelease(t, ""), Origin: o}, nil)
		check(t, err)
		wantText(t, fmt.Sprint(r.Chart, " ", r.Objects[0].Object["data"]), want)
	}
	wantText(t, outcome(t, Origin{Files: files, Chart: "app", ValuesFiles: []string{"gone.yaml"}}), "gone.yaml does not exist")
}

func controller(version string, arguments ...string) *appsv1.Deployment {
	d := &appsv1.Deployment{}
	d.Spec.Template.Spec.Containers = []corev1.Container{
		{Name: "manager", Image: "registry.test/helm-controller:" + version, Args: arguments},
	}
	return d
}

func TestWhichVersionsOfFluxPatchHooks(t *testing.T) {
	const helm3 = "--feature-gates=UseHelm3Defaults="
	for name, c := range map[string]struct {
		gates   Gates
		spec    string
		patched bool
	}{
		"2.7":                     {GatesOf("v2.7.5", controller("v1.4.5")), "", false},
		"early 2.8":               {GatesOf("v2.8.3", controller("v1.5.3")), "", true},
		"2.8":                     {GatesOf("v2.8.8", controller("v1.5.5")), "", false},
		"2.8, with another image": {GatesOf("v2.8.8", controller("stable")), "", false},
		"2.9":                     {GatesOf("v2.9.5", nil), "", true},
		"2.9, as Helm 3":          {GatesOf("v2.9.5", controller("v1.6.4", helm3+"true")), "", false},
		"2.9, the last gate wins": {GatesOf("v2.9.5", controller("v1.6.4", helm3+"true", helm3+"false")), "", true},
		"2.9, with nohooks":       {GatesOf("v2.9.5", nil), "postRenderStrategy: nohooks", false},
	} {
		t.Run(name, func(t *testing.T) {
			spec := `postRenderers: [{kustomize: {patches: [{target: {kind: Secret}, ` +
				`patch: '[{"op": "add", "path": "/type", "value": "patched"}]'}]}}], ` + c.spec
			r := render(t, tree{"templates/hook.yaml": passwordHook, "templates/a.yaml": settings}, spec, c.gates)
			if patched := r.Hooks[0].Object["type"] == "patched"; patched != c.patched {
				t.Errorf("the hook is patched: %t, want %t", patched, c.patched)
			}
		})
	}
}

func TestAValuesSchemaReadsNoURLAndNoFile(t *testing.T) {
	server := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was requested", r.URL)
	}))
	rejectsAll := filepath.Join(t.TempDir(), "schema.json")
	check(t, os.WriteFile(rejectsAll, []byte("false"), 0o600))
	for name, files := range map[string]tree{
		"a URL":         {"values.schema.json": `{"$ref": "` + server.URL + `/a.json#/definitions/a"}`},
		"a file":        {"values.schema.json": `{"$ref": "file://` + filepath.ToSlash(rejectsAll) + `"}`},
		"a meta-schema": {"values.schema.json": `{"$schema": "` + server.URL + `"}`},
		"in a subchart": {
			"charts/sub/Chart.yaml":         "{apiVersion: v2, name: sub, version: 1.0.0}",
			"charts/sub/values.schema.json": `{"$ref": "` + server.URL + `"}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantText(t, fmt.Sprint(render(t, files, "", GatesOf("v2.9.5", controller("v1.6.4"))).SkippedSchemas), "refers to")
			strict := GatesOf("v2.10.3", controller("v1.7.3"))
			if _, err := tryRender(t, files, "", strict); !errors.Is(err, ErrExternalSchema) {
				t.Errorf("want it to be rejected as helm-controller 1.7.3 does, got %v", err)
			}
			render(t, files, "install: {disableSchemaValidation: true}", strict)
		})
	}
}

func TestASelfContainedSchemaIsApplied(t *testing.T) {
	files := tree{"values.schema.json": `{"$schema": "http://json-schema.org/draft-07/schema#",
		"definitions": {"count": {"type": "integer"}}, "properties": {"replicas": {"$ref": "#/definitions/count"}}}`}
	strict := Gates{RejectsExternalSchemas: true}
	render(t, files, "values: {replicas: 2}", strict)
	_, err := tryRender(t, files, "values: {replicas: two}", strict)
	wantText(t, fmt.Sprint(err), "want integer")
}
