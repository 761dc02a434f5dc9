package upgrade

import (
	"fmt"
	"strings"
	"testing"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

const (
	oldRelease       = "apiVersion: helm.toolkit.fluxcd.io/v2beta1\nkind: HelmRelease\n"
	newRelease       = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n"
	oldAlert         = "apiVersion: notification.toolkit.fluxcd.io/v1beta3\nkind: Alert\n"
	newAlert         = "apiVersion: notification.toolkit.fluxcd.io/v1\nkind: Alert\n"
	oldKustomization = "apiVersion: kustomize.toolkit.fluxcd.io/v1beta2\nkind: Kustomization\n"
	newKustomization = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n"
)

func toStable(kind schema.GroupVersionKind) string {
	if strings.HasSuffix(kind.Group, ".fluxcd.io") && strings.Contains(kind.Version, "beta") {
		return kind.Version[:2]
	}
	return ""
}

func rewrite(t *testing.T, content string) Result {
	t.Helper()
	f, err := Parse([]byte(content))
	if err != nil {
		t.Fatal(err)
	}
	return f.Rewrite(toStable)
}

func TestRewriteKeepsCommentsAndLayout(t *testing.T) {
	rows := map[string]struct{ before, after string }{
		"quotes, comments and other documents": {
			"# é\napiVersion:   'helm.toolkit.fluxcd.io/v2beta1'  # helm.toolkit.fluxcd.io/v2beta1\nkind: HelmRelease\n" +
				"---\napiVersion: s3.example.com/v1beta1\nkind: Bucket\nspec:\n    accessFrom: x\n",
			"# é\napiVersion:   'helm.toolkit.fluxcd.io/v2'  # helm.toolkit.fluxcd.io/v2beta1\nkind: HelmRelease\n" +
				"---\napiVersion: s3.example.com/v1beta1\nkind: Bucket\nspec:\n    accessFrom: x\n",
		},
		"two references on one line": {
			"a: [{apiVersion: a.fluxcd.io/v1beta1, kind: é}, {apiVersion: a.fluxcd.io/v1beta1, kind: A}]\n",
			"a: [{apiVersion: a.fluxcd.io/v1, kind: é}, {apiVersion: a.fluxcd.io/v1, kind: A}]\n",
		},
		"the target of a patch, and inline patches": {
			"patches:\n- target:\n    group: a.fluxcd.io\n    version: v2beta1\n  patch: |\n    # why\n" +
				"    apiVersion: a.fluxcd.io/v2beta1\n    kind: A\n- patch: '{apiVersion: a.fluxcd.io/v1beta1, kind: A}'\n",
			"patches:\n- target:\n    group: a.fluxcd.io\n    version: v2\n  patch: |\n    # why\n" +
				"    apiVersion: a.fluxcd.io/v2\n    kind: A\n- patch: '{apiVersion: a.fluxcd.io/v1, kind: A}'\n",
		},
		"other text is not an API version": {
			"data:\n  example: |\n    apiVersion: a.fluxcd.io/v1beta1\n    kind: A\n",
			"data:\n  example: |\n    apiVersion: a.fluxcd.io/v1beta1\n    kind: A\n",
		},
		"a field with no effect": {
			oldKustomization + "spec:\n  path: a\n  validation: client\n\n  # keep\n  prune: true",
			newKustomization + "spec:\n  path: a\n\n  # keep\n  prune: true",
		},
		"the only field of a patch": {
			oldKustomization + "spec:\n  validation: client\n",
			newKustomization + "spec:\n  {}\n",
		},
		"a summary joins the other metadata": {
			oldAlert + "spec:\n  summary: the lab\n  eventMetadata:\n    zone: a\n  suspend: true\n",
			newAlert + "spec:\n  eventMetadata:\n    zone: a\n    summary: the lab\n  suspend: true\n",
		},
		"valuesFile alone": {
			oldRelease + "spec:\n  chart:\n    spec:\n      valuesFile: a.yaml # why\n      chart: a\n",
			newRelease + "spec:\n  chart:\n    spec:\n      valuesFiles:\n        - a.yaml # why\n      chart: a\n",
		},
		"valuesFile goes before valuesFiles": {
			oldRelease + "spec:\n  chart:\n    spec:\n      valuesFiles: [b.yaml]\n      valuesFile: a.yaml\n",
			newRelease + "spec:\n  chart:\n    spec:\n      valuesFiles:\n        - a.yaml\n        - b.yaml\n",
		},
		"patches keep the order in which kustomize applied them": {
			oldKustomization + `spec:
  patchesJson6902:
  - target: {kind: A}
    patch:
    - {op: remove, path: /c}
  patches:
  - patch: "b"   # mine
  patchesStrategicMerge:
  - kind: A # first
  path: x
`,
			newKustomization + `spec:
  patches:
  - patch: |
      kind: A # first
  - patch: "b"   # mine
  - target: {kind: A}
    patch: |
      - {op: remove, path: /c}
  path: x
`,
		},
		"a post-renderer with both kinds of patch": {
			oldRelease + `spec:
  postRenderers:
    - kustomize:
        patchesStrategicMerge:
          - kind: A
        patchesJson6902:
          - patch: [{op: remove, path: /c}]
`,
			newRelease + `spec:
  postRenderers:
    - kustomize:
        patches:
          - patch: |
              kind: A
          - patch: |
              [{op: remove, path: /c}]
`,
		},
	}
	saved := map[string]func(string) string{
		"as it is":   func(text string) string { return text },
		"on Windows": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
	}
	for name, row := range rows {
		for how, save := range saved {
			t.Run(name+", "+how, func(t *testing.T) {
				result := rewrite(t, save(row.before))
				if string(result.Content) != save(row.after) || result.Refused != nil {
					t.Errorf("got %v and:\n%s\nwant:\n%s", result.Refused, result.Content, row.after)
				}
				if again := rewrite(t, save(row.after)); string(again.Content) != save(row.after) {
					t.Errorf("a second rewrite gave:\n%s", again.Content)
				}
			})
		}
	}
}

func TestRewriteRefusesWithTheLine(t *testing.T) {
	for want, content := range map[string]string{
		"f:1: change v2beta1 to v2 with `sops edit`": oldRelease + "sops: {mac: x}\n",
		"f:3: spec.validation is removed":            oldKustomization + "spec: {validation: client}\n",
		"f:5: spec.patchesJson6902 is removed": oldKustomization +
			"spec:\n  targetNamespace: a\n  patchesJson6902:\n  - {target: {namespace: a}, patch: []}\n",
		"f:5: spec.patchesStrategicMerge is removed": oldKustomization +
			"spec:\n  path: &a x\n  patchesStrategicMerge:\n  - kind: *a\n",
	} {
		result := rewrite(t, content)
		if len(result.Refused) != 1 || !strings.HasPrefix(result.Refused[0].In("f"), want) {
			t.Errorf("want %q, got %v", want, result.Refused)
		}
	}
}

func TestConvertFieldsOfAnObject(t *testing.T) {
	object, err := ssautils.ReadObject(strings.NewReader(oldKustomization +
		"metadata: {name: a}\nspec: {validation: client, retries: 3, path: 'on', patchesStrategicMerge: [{a: '1'}]}"))
	if err != nil {
		t.Fatal(err)
	}
	converted, err := ConvertFields(object)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintf("%q", converted.Object["spec"])
	if want := `map["patches":[map["patch":"a: \"1\"\n"]] "path":"on" "retries":'\x03']`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func apis(t *testing.T, versions string) APIs {
	t.Helper()
	kind := schema.GroupKind{Group: "a.fluxcd.io", Kind: "A"}
	crd := APIs{}[kind]
	if err := yaml.Unmarshal([]byte("spec: {versions: ["+versions+"]}"), &crd); err != nil {
		t.Fatal(err)
	}
	return APIs{kind: crd}
}

func TestSuccessorIsTheNewestVersionThatAllServe(t *testing.T) {
	const beta1, beta2 = "{name: v1beta1, served: true}", "{name: v1beta2, served: true}"
	target := apis(t, "{name: v1, served: true, storage: true}, {name: v2, served: true}, "+beta2)
	old := schema.GroupVersionKind{Group: "a.fluxcd.io", Version: "v1beta1", Kind: "A"}
	for want, others := range map[string][]APIs{
		"v1":      {{}},
		"v1beta2": {target, apis(t, beta1+", "+beta2)},
		"":        {apis(t, beta1)},
	} {
		if got := target.Successor(old, others...); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLostFieldsComeFromTheSchema(t *testing.T) {
	target := apis(t, `{name: v1, storage: true, schema: {openAPIV3Schema: {properties: {spec: {properties: {
		list: {items: {properties: {known: {}}}}, labels: {additionalProperties: {}},
		values: {x-kubernetes-preserve-unknown-fields: true}}}}}}}`)
	object, err := ssautils.ReadObject(strings.NewReader("apiVersion: a.fluxcd.io/v1beta1\nkind: A\n" +
		"spec: {gone: 1, list: [{known: 1, valuesFile: a}], labels: {a: b}, values: {a: b}}"))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(target.Lost(object), target.Ignores(object))
	if want := "[spec.gone spec.list[0].valuesFile] [spec.list[0].valuesFile]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyAConversionIsTakenBack(t *testing.T) {
	const before = oldAlert + "spec:\n  summary: a # why\n"
	converted := string(rewrite(t, before).Content)
	for after, want := range map[string]bool{
		converted: true, converted + "  suspend: true\n": false, converted + "# a note\n": false, "": false,
	} {
		if got := IsConversion([]byte(before), []byte(after)); got != want {
			t.Errorf("%q: got %t", after, got)
		}
	}
	for _, theirs := range []string{"apiVersion: acme.test/v1beta1", "target: {group: acme.test, version: v1beta1}"} {
		if IsConversion([]byte(theirs), []byte(strings.Replace(theirs, "v1beta1", "v1", 1))) {
			t.Errorf("%q is not one of Flux's APIs", theirs)
		}
	}
}
