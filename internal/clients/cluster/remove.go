package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Remove deletes objects. One that is gone already is not an error.
func (c *Client) Remove(ctx context.Context, objects []*unstructured.Unstructured) error {
	return kube.ForEach(objects, func(_ int, object *unstructured.Unstructured) error {
		if err := c.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil &&
			!kube.IsAbsent(err) {
			return fmt.Errorf("deleting %s: %w", ssautils.FmtUnstructured(object), err)
		}
		return nil
	})
}

// ClearFinalizers lets objects go without their controller.
func (c *Client) ClearFinalizers(ctx context.Context, objects []*unstructured.Unstructured) error {
	return kube.ForEach(objects, func(_ int, o *unstructured.Unstructured) error {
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
	err := Until(ctx, c, Selection{Resource: Resource("", "pods"), Namespace: deployments[0].GetNamespace()},
		func(pods []*corev1.Pod) bool {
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
		return fmt.Errorf("pod %s still exists %s after its Deployment was deleted; "+
			"check its node and kube-controller-manager", left, patience)
	}
	return err
}
