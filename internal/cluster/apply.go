package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/ssa"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/flux"
)

const (
	// applyManager starts with "kubectl" because kustomize-controller takes over
	// the fields of such managers: a field later removed from Git then really goes.
	applyManager = "kubectl-fluxstrap"
	// Manager owns what kustomize-controller must leave alone, such as a request to reconcile.
	Manager = "fluxstrap"

	// parallelRequests takes Flux's objects in two round trips, and does not swamp an admission webhook.
	parallelRequests = 24
)

// Succeed makes object the next form of live. If kustomize-controller applied that one, object
// takes its labels and is applied in its name. Under another, a field that Git no longer has would
// stay, and it may be the very field that stops the controller.
func Succeed(object, live *unstructured.Unstructured) {
	if live != nil && !fieldsOf(live, flux.Kustomize).Empty() {
		owner := live.GetLabels()
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{flux.OwnerNameLabel: owner[flux.OwnerNameLabel], flux.OwnerNamespaceLabel: owner[flux.OwnerNamespaceLabel]}))
	}
}

func managerFor(object *unstructured.Unstructured) string {
	if object.GetLabels()[flux.OwnerNameLabel] != "" {
		return flux.Kustomize
	}
	return applyManager
}

// ForEach calls do for each item, a few at a time, and returns the first error.
func ForEach[T any](items []T, do func(i int, item T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}

// Apply applies objects server-side. Deployments go last: a controller that starts before its CRDs are served exits.
func (c *Client) Apply(ctx context.Context, objects []*unstructured.Unstructured) error {
	var crds, namespaces, deployments, others []*unstructured.Unstructured
	for _, object := range objects {
		switch {
		case ssautils.IsCRD(object):
			crds = append(crds, object)
		case ssautils.IsNamespace(object):
			namespaces = append(namespaces, object)
		case object.GetKind() == "Deployment":
			deployments = append(deployments, object)
		default:
			others = append(others, object)
		}
	}
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := c.applyAll(both, crds); err != nil || len(crds) == 0 {
			return err
		}
		return c.awaitEstablished(both, len(crds))
	})
	group.Go(func() error {
		if err := c.applyAll(both, namespaces); err != nil {
			return err
		}
		return c.applyAll(both, others)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return c.applyAll(ctx, deployments)
}

func (c *Client) applyAll(ctx context.Context, objects []*unstructured.Unstructured) error {
	return ForEach(objects, func(_ int, object *unstructured.Unstructured) error { return c.apply(ctx, object) })
}

func (c *Client) apply(ctx context.Context, object *unstructured.Unstructured) error {
	// Discovery learns of a new CRD a moment after it is established.
	passing := func(err error) bool { return meta.IsNoMatchError(err) || Passing(err) }
	err := retry.OnError(wait.Backoff{Steps: 7, Duration: 50 * time.Millisecond, Factor: 2}, passing, func() error {
		return c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()), client.FieldOwner(managerFor(object)), client.ForceOwnership)
	})
	if err != nil {
		return fmt.Errorf("applying %s: %w", ssautils.FmtUnstructured(object), err)
	}
	return nil
}

// awaitEstablished waits until the cluster has at least so many of Flux's CRDs, and serves them all.
func (c *Client) awaitEstablished(ctx context.Context, count int) error {
	type definition struct { // without the schema, which is slow to convert
		Status apiextensionsv1.CustomResourceDefinitionStatus `json:"status"`
	}
	return Until(ctx, c, CRDs(PartOfFlux), func(live []*definition) bool {
		return len(live) >= count && !slices.ContainsFunc(live, func(d *definition) bool {
			return !apihelpers.IsCRDConditionTrue(&apiextensionsv1.CustomResourceDefinition{Status: d.Status}, apiextensionsv1.Established)
		})
	})
}

// Adopt hands the fields that the flux CLI applied over to us, and so to
// kustomize-controller. Under the CLI's name they would outlive their removal from Git.
func (c *Client) Adopt(ctx context.Context, object *unstructured.Unstructured) error {
	return c.rewrite(ctx, object, func(live *unstructured.Unstructured) ([]ssa.JSONPatch, error) {
		cli := ssa.FieldManager{Name: fluxCLIManager, ExactMatch: true, OperationType: metav1.ManagedFieldsOperationApply}
		return ssa.PatchReplaceFieldsManagers(live, []ssa.FieldManager{cli}, managerFor(object))
	})
}

// rewrite patches the live object's managedFields, unless someone else wrote in between.
func (c *Client) rewrite(ctx context.Context, object *unstructured.Unstructured, edit func(*unstructured.Unstructured) ([]ssa.JSONPatch, error)) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := c.Live(ctx, object)
		if err != nil || live == nil {
			return err
		}
		patches, err := edit(live)
		if err != nil || len(patches) == 0 {
			return err
		}
		base := client.MergeFromWithOptions(live.DeepCopy(), client.MergeFromWithOptimisticLock{})
		live.SetManagedFields(patches[0].Value)
		return c.Patch(ctx, live, base, client.FieldOwner(Manager))
	})
	if err != nil {
		return fmt.Errorf("updating the field managers of %s: %w", ssautils.FmtUnstructured(object), err)
	}
	return nil
}

// Remove deletes objects. One that is gone already is no error.
func (c *Client) Remove(ctx context.Context, objects []*unstructured.Unstructured) error {
	return ForEach(objects, func(_ int, object *unstructured.Unstructured) error {
		if err := c.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil && !Absent(err) {
			return fmt.Errorf("deleting %s: %w", ssautils.FmtUnstructured(object), err)
		}
		return nil
	})
}

// ClearFinalizers lets objects go without their controller.
func (c *Client) ClearFinalizers(ctx context.Context, objects []*unstructured.Unstructured) error {
	return ForEach(objects, func(_ int, o *unstructured.Unstructured) error {
		if len(o.GetFinalizers()) == 0 {
			return nil
		}
		err := c.Patch(ctx, o, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("clearing the finalizers of %s: %w", ssautils.FmtUnstructured(o), err)
		}
		return nil
	})
}

// Stop deletes Deployments of one namespace, and waits until their pods are gone.
func (c *Client) Stop(ctx context.Context, deployments []*unstructured.Unstructured, patience time.Duration) error {
	if err := c.Remove(ctx, deployments); err != nil || len(deployments) == 0 {
		return err
	}
	var left string
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := Until(ctx, c, Selection{Resource: Resource("", "pods"), Namespace: deployments[0].GetNamespace()}, func(pods []*corev1.Pod) bool {
		left = ""
		for _, d := range deployments {
			selector, _, _ := unstructured.NestedStringMap(d.Object, "spec", "selector", "matchLabels")
			for _, pod := range pods {
				if len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels)) {
					left = pod.Name
				}
			}
		}
		return left == ""
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("pod %s is still there %s after its Deployment was deleted: check its node and kube-controller-manager", left, patience)
	}
	return err
}

// Passing reports whether the same request may well succeed in a moment.
func Passing(err error) bool {
	return apierrors.IsServiceUnavailable(err) || apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) && Classify(err) == Unanswered
}
