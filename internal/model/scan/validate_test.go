package scan

import (
	"fmt"
	"reflect"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const widgetCRD = `
spec:
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [size, mode]
            properties:
              size: {type: integer, format: int32}
              mode: {type: string, default: fast, enum: [fast, slow]}
              every: {type: string, pattern: "^[0-9]+s$"}
              since: {type: string, format: date-time}
              port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
              values: {type: object, x-kubernetes-preserve-unknown-fields: true}
              tags: {type: object, additionalProperties: {type: string}}
              parts: {type: array, items: {type: object, required: [id], properties: {id: {type: string, default: a}}}}
`

func TestValidate(t *testing.T) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal([]byte(widgetCRD), &crd); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ version, spec, want string }{
		{"v1", "size: 1", "<nil>"},
		{"v1", "size: 1, mode: null, every: null, parts: [{}], port: http, values: {any: [1]}, tags: {a: null}", "<nil>"},
		{"v1", "size: 1, port: 80, since: someday", "<nil>"},
		{"v1", "size: 1, colour: red, parts: [{di: b}]", "unknown field spec.colour; unknown field spec.parts[0].di"},
		{"v1", "mode: slow", "spec.size is required"},
		{"v1", "size: null", "spec.size is required"},
		{"v1", "size: big", `spec.size must be of type integer: "string"`},
		{"v1", "size: 1, tags: {a: true}", `spec.tags.a must be of type string: "boolean"`},
		{"v1", "size: 1, parts: {}", `spec.parts must be of type array: "object"`},
		{"v1", "size: 1, mode: odd", "spec.mode should be one of [fast slow]"},
		{"v1", "size: 1, every: hour", "spec.every should match '^[0-9]+s$'"},
		{"v2", "colour: red", "<nil>"},
	} {
		obj := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(object("example.test/"+tc.version, "Widget", "w", "spec: {"+tc.spec+"}\nstatus: {ready: true}")), &obj.Object); err != nil {
			t.Fatal(err)
		}
		before := obj.DeepCopy()
		if got := fmt.Sprint(Validate(obj, &crd)); got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.spec, got, tc.want)
		}
		if !reflect.DeepEqual(obj, before) {
			t.Errorf("%s: the object was changed", tc.spec)
		}
	}
}
