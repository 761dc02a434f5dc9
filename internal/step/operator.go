package step

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// The steps for a Flux that the Flux Operator runs.

// Instance is a FluxInstance, with what the operator makes of it.
type Instance struct {
	Source      *kube.Source
	Root        *kustomizev1.Kustomization
	Controllers []*unstructured.Unstructured
	// File is where Git describes it.
	File string
}

func instanceIn(namespace string) *unstructured.Unstructured {
	return kube.New(operator.InstanceKind(), namespace, operator.InstanceName)
}

// AwaitApplied waits until the operator has made the controllers, the source and the root Kustomization.
// The instance is Ready only after the first sync, whose faults the later waits explain better.
func (i Instance) AwaitApplied() Step {
	made := append(slices.Clone(i.Controllers), kube.New(i.Root.GroupVersionKind(), i.Root.Namespace, i.Root.Name))
	sources := cluster.Selection{Resource: cluster.FluxResource(i.Source.Kind), Namespace: i.Source.Namespace}
	return i.await("waiting for the Flux Operator to install Flux", func(ctx context.Context, r *Run) error {
		err := r.Kube.AwaitEach(ctx, made, func(live *unstructured.Unstructured) bool {
			replicas, scales, _ := unstructured.NestedInt64(live.Object, "spec", "replicas")
			return !scales || replicas > 0
		})
		if err != nil {
			return err
		}
		return cluster.Until(ctx, r.Kube, sources, func(live []*kube.Source) bool {
			return kube.Named(live, i.Source.Name) != nil
		})
	})
}

// AwaitReady waits until the operator reports that the instance is Ready.
func (i Instance) AwaitReady() Step {
	return i.await("waiting for the FluxInstance to be Ready", func(ctx context.Context, r *Run) error {
		instance := []*unstructured.Unstructured{instanceIn(i.Root.Namespace)}
		return r.Kube.AwaitEach(ctx, instance, func(live *unstructured.Unstructured) bool {
			now, err := kube.As[operator.Instance](live)
			return err == nil && kube.IsReady(now.Status.Conditions)
		})
	})
}

// AwaitTakenOver waits until the operator has marked Flux's objects, so that kustomize-controller does not prune
// them. The run then plans again, and that plan removes the files.
func (i Instance) AwaitTakenOver(objects []*unstructured.Unstructured, files []string) Step {
	s := i.await("waiting for the Flux Operator to take Flux's objects over", func(ctx context.Context, r *Run) error {
		return r.Kube.AwaitEach(ctx, objects, operator.Protects)
	})
	wait := s.Do
	s.Do = func(ctx context.Context, r *Run) error { return cmp.Or(wait(ctx, r), ErrNextStage) }
	s.Changes = []Change{{
		Place: InGit, Action: "await", Subject: "the operator's takeover; a commit then removes Flux from these files",
		Details: files,
	}}
	return s
}

func (i Instance) await(starting string, wait func(context.Context, *Run) error) Step {
	return Step{Starting: starting, Do: func(ctx context.Context, r *Run) error {
		return diagnose.Startup{
			Subject: "the FluxInstance", Objects: i.Controllers, Namespace: i.Root.Namespace, Change: i.File,
			OfInstance: true, Do: func(ctx context.Context) error { return wait(ctx, r) },
		}.Await(ctx, r.Set)
	}}
}

// ReconcileInstance asks the operator to apply Flux again.
func ReconcileInstance(namespace string) Step {
	now := time.Now().Format(time.RFC3339Nano)
	return annotateInstance(namespace, "reconcile", "asked the operator to reconcile",
		meta.ReconcileRequestAnnotation, now)
}

// SuspendInstance keeps the operator from restoring Flux, and from removing it when the instance is deleted.
func SuspendInstance(namespace string) Step {
	return annotateInstance(namespace, "suspend", "suspended", operator.ReconcileAnnotation, "disabled")
}

func annotateInstance(namespace, action, done, key, value string) Step {
	instance := instanceIn(namespace)
	name := ssautils.FmtUnstructured(instance)
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value))
	return Step{
		Changes:     []Change{{Action: action, Subject: name}},
		Permissions: kube.PermissionsOn(instance, "patch"),
		Done:        done + " " + name,
		Do: func(ctx context.Context, r *Run) error {
			return wrap(r.Kube.Patch(ctx, instance, patch, client.FieldOwner(kube.Manager)), "changing %s", name)
		},
	}
}

// RemoveInstance deletes a FluxInstance that is suspended, whether or not the operator still runs.
func RemoveInstance(namespace string) Step {
	s := DeleteInstance(instanceIn(namespace))
	s.Changes[0].Details = nil
	return s
}
