package operator

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/fluxcd/pkg/apis/kustomize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// HasEffectOf reports whether objects are already as a patch would make them. A patch that adds an item to a list
// has its effect if the list contains that item. One that cannot be applied is not known to have it.
func HasEffectOf(patch kustomize.Patch, objects []*unstructured.Unstructured) bool {
	if patch.Target == nil || patch.Target.Kind != "CustomResourceDefinition" { // they are slow to build
		objects = slices.DeleteFunc(slices.Clone(objects), ssautils.IsCRD)
	}
	manifests, err := ssautils.ObjectsToYAML(objects)
	if err != nil {
		return false
	}
	patched, err := kube.Overlay{Patches: []kustomize.Patch{patch}}.Apply([]byte(manifests))
	return err == nil && reflect.DeepEqual(contentByName([]byte(manifests)), contentByName(patched))
}

func contentByName(manifests []byte) map[string]any {
	objects, _ := ssautils.ReadObjects(bytes.NewReader(manifests)) // both texts are written from objects
	content := map[string]any{}
	for _, o := range objects {
		content[ssautils.FmtUnstructured(o)] = withoutRepeats(o.Object)
	}
	return content
}

// withoutRepeats returns a value in which no list has the same item twice.
func withoutRepeats(value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := map[string]any{}
		for name, field := range value {
			fields[name] = withoutRepeats(field)
		}
		return fields
	case []any:
		var items []any
		for _, item := range value {
			item = withoutRepeats(item)
			if !slices.ContainsFunc(items, func(seen any) bool { return reflect.DeepEqual(seen, item) }) {
				items = append(items, item)
			}
		}
		return items
	}
	return value
}
