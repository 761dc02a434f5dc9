package cluster

import (
	"context"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/ssa"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Adopt gives us the fields that the flux CLI or the Flux Operator applied, and so gives them to
// kustomize-controller. Under the other name they would stay after their removal from Git.
func (c *Client) Adopt(ctx context.Context, object *unstructured.Unstructured) error {
	return c.rewrite(ctx, object, func(live *unstructured.Unstructured) ([]ssa.JSONPatch, error) {
		return ssa.PatchReplaceFieldsManagers(live, []ssa.FieldManager{
			{Name: kube.CLIManager, ExactMatch: true, OperationType: metav1.ManagedFieldsOperationApply},
			{Name: kube.Operator, ExactMatch: true, OperationType: metav1.ManagedFieldsOperationApply},
		}, kube.ManagerFor(object))
	})
}

// RemoveFields removes fields, such as "spec.ref.tag", from the live object. It skips those that are gone already.
func (c *Client) RemoveFields(ctx context.Context, object *unstructured.Unstructured, fields []string) error {
	live, err := c.Live(ctx, object)
	if live != nil {
		base := client.MergeFrom(live.DeepCopy())
		for _, field := range fields {
			unstructured.RemoveNestedField(live.Object, strings.Split(field, ".")...)
		}
		err = c.Patch(ctx, live, base, client.FieldOwner(kube.Manager))
	}
	if err != nil {
		return fmt.Errorf("removing fields from %s: %w", ssautils.FmtUnstructured(object), err)
	}
	return nil
}

// rewrite patches the live object's managedFields, unless someone else wrote in between.
func (c *Client) rewrite(
	ctx context.Context, object *unstructured.Unstructured, edit func(*unstructured.Unstructured) ([]ssa.JSONPatch, error),
) error {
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
