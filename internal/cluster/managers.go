package cluster

import (
	"context"
	"fmt"

	"github.com/fluxcd/pkg/ssa"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/kube"
)

// Adopt hands the fields that the flux CLI applied over to us, and so to
// kustomize-controller. Under the CLI's name they would outlive their removal from Git.
func (c *Client) Adopt(ctx context.Context, object *unstructured.Unstructured) error {
	return c.rewrite(ctx, object, func(live *unstructured.Unstructured) ([]ssa.JSONPatch, error) {
		cli := ssa.FieldManager{Name: kube.CLIManager, ExactMatch: true, OperationType: metav1.ManagedFieldsOperationApply}
		return ssa.PatchReplaceFieldsManagers(live, []ssa.FieldManager{cli}, kube.ManagerFor(object))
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
		return c.Patch(ctx, live, base, client.FieldOwner(kube.Manager))
	})
	if err != nil {
		return fmt.Errorf("updating the field managers of %s: %w", ssautils.FmtUnstructured(object), err)
	}
	return nil
}
