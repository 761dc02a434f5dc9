package kube

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// Contains reports whether a live value has all of a wanted one. What the
// server or a webhook added does not count. Unlike a dry run, it needs no permission to write.
func Contains(live, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := live.(map[string]any)
		for name, value := range want {
			if !Contains(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		for i, item := range want {
			fields, _ := item.(map[string]any)
			if fields["name"] != nil { // merged by name, so others may add to the list
				if !slices.ContainsFunc(items, func(candidate any) bool { return Contains(candidate, item) }) {
					return false
				}
			} else if len(items) != len(want) || !Contains(items[i], item) {
				return false
			}
		}
		return true
	}
	return fmt.Sprint(live) == fmt.Sprint(want) || live == nil && reflect.ValueOf(want).IsZero()
}

// SameContent reports whether a dry run's result is the live object again, so that the apply would change nothing.
// It is true where a mutating webhook always changes a wanted value, which Contains takes for a difference.
func SameContent(live, dryRun *unstructured.Unstructured) bool {
	if live == nil || dryRun == nil {
		return false
	}
	content := func(o *unstructured.Unstructured) *unstructured.Unstructured {
		o = o.DeepCopy()
		// No field manager owns an annotation that admission adds, and it can differ for each request.
		annotations := labels.Merge(o.GetAnnotations(), nil)
		for name := range dryRun.GetAnnotations() {
			if dryRun.GetManagedFields() != nil && ManagersOf(dryRun, "metadata", "annotations", name) == nil {
				delete(annotations, name)
			}
		}
		o.SetAnnotations(annotations)
		o.SetManagedFields(nil)
		o.SetResourceVersion("")
		o.SetGeneration(0)
		delete(o.Object, "status")
		return o
	}
	return reflect.DeepEqual(content(live), content(dryRun))
}

// HasPodsOf reports whether a live workload, which may be nil, has all of a wanted one's pod template.
func HasPodsOf(live, wanted *unstructured.Unstructured) bool {
	if live == nil {
		return false
	}
	have, _, _ := unstructured.NestedFieldNoCopy(live.Object, "spec", "template")
	want, _, _ := unstructured.NestedFieldNoCopy(wanted.Object, "spec", "template")
	return Contains(have, want)
}
