package step

import (
	"context"
	"fmt"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// The steps that create or change objects in the cluster.

func permissionsOn(objects []*unstructured.Unstructured, verbs ...string) (needed []kube.Permission) {
	for _, object := range objects {
		needed = append(needed, kube.PermissionsOn(object, verbs...)...)
	}
	return needed
}

// ApplyObjects applies objects server-side. The changes describe them.
func ApplyObjects(what string, objects []*unstructured.Unstructured, changes []Change) Step {
	if len(objects) == 0 {
		return Step{}
	}
	return Step{
		Changes:     changes,
		Permissions: permissionsOn(objects, "create", "patch"),
		Starting:    "applying " + what,
		Done:        fmt.Sprintf("applied %s (%s)", what, finding.Count(len(objects), "object")),
		Do: func(ctx context.Context, r *Run) error {
			ctx, cancel := context.WithTimeout(ctx, r.Timeout)
			defer cancel()
			err := r.Kube.Apply(ctx, objects)
			if answer := kube.Classify(err); answer == kube.Denied || answer == kube.Malformed {
				return &finding.NotSyncing{Cause: finding.ClusterAdmission.
					Failf("the cluster rejects one of Flux's objects").With(err.Error()).
					Fixf("change the webhook or policy in this message, or exempt Flux, and run again")}
			}
			return err
		},
	}
}

// AdoptFields takes over the fields that another installer set, so that the next apply can remove them.
func AdoptFields(objects []*unstructured.Unstructured) Step {
	if len(objects) == 0 {
		return Step{}
	}
	return Step{
		Permissions: permissionsOn(objects, "patch"),
		Done:        "took over the earlier installer's fields in " + finding.Count(len(objects), "object"),
		Do: func(ctx context.Context, r *Run) error {
			return kube.ForEach(objects, func(_ int, o *unstructured.Unstructured) error {
				return r.Kube.Adopt(ctx, o)
			})
		},
	}
}

// RemoveFields removes fields, such as "spec.ref.tag", from an object, whichever field manager owns them.
// The step that applies the object lists them in the plan.
func RemoveFields(object *unstructured.Unstructured, fields []string) Step {
	return Step{
		Permissions: kube.PermissionsOn(object, "patch"),
		Done:        "removed " + strings.Join(fields, ", ") + " from " + ssautils.FmtUnstructured(object),
		Do:          func(ctx context.Context, r *Run) error { return r.Kube.RemoveFields(ctx, object, fields) },
	}
}

// Suspend suspends a Kustomization, with a mark that lets a later run resume it.
func Suspend(root *kustomizev1.Kustomization) Step {
	s := setSuspended(root, "suspend", "suspended", func(ctx context.Context, r *Run) error {
		r.suspended = client.ObjectKeyFromObject(root)
		return r.Kube.Suspend(ctx, r.suspended)
	})
	s.Undo = new(Resume(root))
	return s
}

// Resume undoes Suspend.
func Resume(root *kustomizev1.Kustomization) Step {
	return setSuspended(root, "resume", "resumed", func(ctx context.Context, r *Run) error {
		err := r.Kube.Resume(ctx, client.ObjectKeyFromObject(root))
		if err == nil {
			r.suspended = types.NamespacedName{}
		}
		return err
	})
}

func setSuspended(root *kustomizev1.Kustomization, action, done string, do func(context.Context, *Run) error) Step {
	name := "Kustomization/" + root.Namespace + "/" + root.Name
	return Step{
		Changes:     []Change{{Action: action, Subject: name}},
		Permissions: kube.Permissions(kustomizev1.GroupVersion.Group, "kustomizations", root.Namespace, "patch"),
		Done:        done + " " + name,
		Do:          do,
	}
}

// RestartPod deletes a pod, so that its Deployment makes a new one.
func RestartPod(pod *corev1.Pod) Step {
	return Step{
		Changes:     []Change{{Action: "restart", Subject: "Pod/" + pod.Namespace + "/" + pod.Name}},
		Permissions: kube.Permissions("", "pods", pod.Namespace, "delete"),
		Done:        "restarted " + pod.Labels["app"],
		Do: func(ctx context.Context, r *Run) error {
			return wrap(client.IgnoreNotFound(r.Kube.Delete(ctx, pod)), "restarting %s", pod.Name)
		},
	}
}
