package kube

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa/normalize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// AsFluxApplies returns a copy of an object in the form that kustomize-controller sends to the API server.
// A built-in kind goes through its Go type, which silently drops unknown fields.
func AsFluxApplies(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	// After an error the object stays as it is, for a dry run to judge.
	_ = normalize.UnstructuredList([]*unstructured.Unstructured{object})
	return object
}

// DroppedFields lists the fields that have a value in an object as it is written, and that Flux does not apply.
func DroppedFields(written, applied *unstructured.Unstructured) []string {
	fields := missingFields("", written.Object, applied.Object)
	slices.Sort(fields)
	return slices.DeleteFunc(fields, func(f string) bool { return f == "status" || f == "metadata.creationTimestamp" })
}

func missingFields(path string, written, applied any) (fields []string) {
	if applied == nil && !isEmpty(written) {
		return []string{strings.TrimPrefix(path, ".")}
	}
	switch written := written.(type) {
	case map[string]any:
		kept, _ := applied.(map[string]any)
		for name, value := range written {
			fields = append(fields, missingFields(path+"."+name, value, kept[name])...)
		}
	case []any:
		kept, _ := applied.([]any)
		for i := range min(len(written), len(kept)) {
			fields = append(fields, missingFields(fmt.Sprintf("%s[%d]", path, i), written[i], kept[i])...)
		}
	}
	return fields
}

// isEmpty reports whether a Go type would omit the value even for a field that it knows.
func isEmpty(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
}

// AsDesired returns a copy of a manifest that can be compared with a live object: it has no status, and its
// quantities have the form that the server gives them.
func AsDesired(manifest *unstructured.Unstructured) *unstructured.Unstructured {
	o := manifest.DeepCopy()
	_ = normalize.Unstructured(o) // an object that fails here fails its dry run too
	unstructured.RemoveNestedField(o.Object, "status")
	return o
}
