package cluster

import (
	"context"
	"fmt"
	"time"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// operatorWait is how long the Flux Operator gets to remove its finalizer. It may not be running.
const operatorWait = 10 * time.Second

// DeleteInstance deletes a FluxInstance, and leaves Flux. The operator uninstalls nothing for a suspended instance.
func (c *Client) DeleteInstance(ctx context.Context, instance *unstructured.Unstructured) error {
	const suspend = `{"metadata":{"annotations":{"fluxcd.controlplane.io/reconcile":"disabled"}}}`
	live := instance.DeepCopy()
	err := c.Patch(ctx, live, client.RawPatch(types.MergePatchType, []byte(suspend)), client.FieldOwner(kube.Manager))
	if err != nil {
		return client.IgnoreNotFound(fmt.Errorf("suspending %s: %w", ssautils.FmtUnstructured(instance), err))
	}
	if err := c.Remove(ctx, []*unstructured.Unstructured{live}); err != nil {
		return err
	}
	// Once the operator has removed its finalizer, it has also finished any apply that it had started.
	// The request does not use the poll's context: client-go's rate limiter fails one that is close to its deadline.
	isGone := func(context.Context) (bool, error) {
		left, err := c.Live(ctx, instance)
		return left == nil, err
	}
	err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, operatorWait, true, isGone)
	if wait.Interrupted(err) {
		return c.ClearFinalizers(ctx, []*unstructured.Unstructured{live})
	}
	return err
}

// RemoveMarks removes another tool's labels and annotations from an object.
func (c *Client) RemoveMarks(ctx context.Context, object *unstructured.Unstructured, marks kube.Marks) error {
	unmarked := object.DeepCopy()
	for field, keys := range map[string][]string{"labels": marks.Labels, "annotations": marks.Annotations} {
		for _, key := range keys {
			unstructured.RemoveNestedField(unmarked.Object, "metadata", field, key)
		}
	}
	err := c.Patch(ctx, unmarked, client.MergeFrom(object), client.FieldOwner(kube.Manager))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("removing the labels and annotations of %s: %w", ssautils.FmtUnstructured(object), err)
	}
	return nil
}
