package cluster

import (
	"context"
	"fmt"

	"github.com/fluxcd/pkg/ssa"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/flux"
)

// InheritOwnerLabels makes object the next form of live. If kustomize-controller applied that one, object
// takes its labels and is applied in its name. Under another, a field that Git no longer has would
// stay, and it may be the very field that stops the controller.
func InheritOwnerLabels(object, live *unstructured.Unstructured) {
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
