package step

import (
	"context"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// The steps that take Flux over from another tool.

// DeleteInstance deletes a FluxInstance in the way that leaves Flux running.
func DeleteInstance(instance *unstructured.Unstructured) Step {
	if instance == nil {
		return Step{}
	}
	name := ssautils.FmtUnstructured(instance)
	return Step{
		Changes: []Change{
			{Action: "delete", Subject: name, Details: []string{"it is suspended first, so Flux keeps running"}},
		},
		Permissions: kube.PermissionsOn(instance, "patch", "delete"),
		Starting:    "deleting " + name,
		Done:        "deleted " + name,
		Do:          func(ctx context.Context, r *Run) error { return r.Kube.DeleteInstance(ctx, instance) },
	}
}

// Marked is an object with the labels and annotations that another tool has put on it.
type Marked struct {
	*unstructured.Unstructured
	kube.Marks
}

// RemoveMarks removes another tool's labels and annotations, from one object after the other.
func RemoveMarks(tool string, objects []Marked) Step {
	if len(objects) == 0 {
		return Step{}
	}
	var keys []string
	var needed []kube.Permission
	for _, o := range objects {
		keys = slices.Concat(keys, o.Labels, o.Annotations)
		needed = append(needed, kube.PermissionsOn(o.Unstructured, "patch")...)
	}
	subject := "the labels and annotations of " + tool + " from " + finding.Count(len(objects), "object")
	return Step{
		Changes: []Change{
			{Action: "remove", Subject: subject, Details: slices.Compact(slices.Sorted(slices.Values(keys)))},
		},
		Permissions: needed,
		Done:        "removed " + subject,
		Do: func(ctx context.Context, r *Run) error {
			for _, o := range objects {
				if err := r.Kube.RemoveMarks(ctx, o.Unstructured, o.Marks); err != nil {
					return err
				}
			}
			return nil
		},
	}
}
