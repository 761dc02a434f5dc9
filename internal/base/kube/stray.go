package kube

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// StrayFields lists the fields in the spec of a live GitRepository that the wanted one lacks, such as "spec.ref.tag".
// It leaves out what the API server or an admission webhook has added, and spec.suspend, which is set on purpose.
func StrayFields(live, wanted *unstructured.Unstructured) (fields []string) {
	var visit func(path []string, have, want map[string]any)
	visit = func(path []string, have, want map[string]any) {
		for _, name := range slices.Sorted(maps.Keys(have)) {
			child := append(slices.Clone(path), name)
			field := strings.Join(child, ".")
			if want[name] != nil {
				haveFields, _ := have[name].(map[string]any)
				wantFields, _ := want[name].(map[string]any)
				visit(child, haveFields, wantFields)
			} else if field != "spec.suspend" && !isDefault(field, have[name]) && ManagersOf(live, child...) != nil {
				fields = append(fields, field)
			}
		}
	}
	have, _ := live.Object["spec"].(map[string]any)
	want, _ := wanted.Object["spec"].(map[string]any)
	visit([]string{"spec"}, have, want)
	return fields
}

// isDefault reports whether a GitRepository works the same without the field.
// A client that writes the whole object becomes the manager of the defaults too.
func isDefault(field string, value any) bool {
	switch field {
	case "spec.timeout":
		return value == "60s" || value == "1m" || value == "1m0s"
	case "spec.provider":
		return value == "generic"
	case "spec.verify.mode":
		return value == "HEAD" || value == "head"
	case "spec.gitImplementation": // the API had it before v1, and no Flux 2.x reads it
		return true
	case "spec.ignore": // even an empty one replaces the default rules
		return false
	}
	return isEmpty(value)
}
