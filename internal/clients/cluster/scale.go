package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// lostAfter is the time past its grace period from which a pod counts as stopped. Its node does not answer.
const lostAfter = 15 * time.Second

// ScaleDown scales Deployments of one namespace to zero, and waits until their pods have stopped.
// It looks at the Deployments again each time, because kustomize-controller may scale one up before it stops.
func (c *Client) ScaleDown(ctx context.Context, deployments []*appsv1.Deployment) error {
	var running string
	err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		pods, err := c.typed.CoreV1().Pods(deployments[0].Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		live, err := c.liveDeployments(ctx, deployments)
		if err != nil {
			return false, err
		}
		running = ""
		for _, d := range live {
			if *d.Spec.Replicas > 0 || slices.ContainsFunc(pods.Items, runsFor(d)) {
				running = d.Name
			}
			if *d.Spec.Replicas > 0 {
				err = cmp.Or(err, c.scale(ctx, d, 0, strconv.Quote(fmt.Sprint(*d.Spec.Replicas))))
			}
		}
		return running == "", err
	})
	if err != nil {
		return fmt.Errorf("waiting for the pods of %s to stop: %w", cmp.Or(running, "Flux"), err)
	}
	return nil
}

// ScaleUp undoes ScaleDown. A Deployment that was applied since then keeps the replicas of that apply.
func (c *Client) ScaleUp(ctx context.Context, deployments []*appsv1.Deployment) error {
	live, err := c.liveDeployments(ctx, deployments)
	for _, d := range live {
		if !kube.StoppedByFluxstrap(d) {
			continue
		}
		replicas := int(*d.Spec.Replicas)
		if slices.Equal(kube.ManagersOf(d, "spec", "replicas"), []string{kube.Manager}) {
			replicas, _ = strconv.Atoi(d.Annotations[kube.StoppedAnnotation])
			replicas = max(replicas, 1)
		}
		err = cmp.Or(err, c.scale(ctx, d, replicas, "null"))
	}
	return err
}

func (c *Client) liveDeployments(ctx context.Context, deployments []*appsv1.Deployment) ([]*appsv1.Deployment, error) {
	all := Selection{Resource: Resource("apps", "deployments"), Namespace: deployments[0].Namespace}
	live, err := List[appsv1.Deployment](ctx, c, all)
	return slices.DeleteFunc(live, func(d *appsv1.Deployment) bool { return kube.Named(deployments, d.Name) == nil }), err
}

// scale sets the replicas and kube.StoppedAnnotation, whose value is given as JSON, in one write.
func (c *Client) scale(ctx context.Context, d *appsv1.Deployment, replicas int, annotation string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}},"spec":{"replicas":%d}}`,
		kube.StoppedAnnotation, annotation, replicas)
	err := c.Patch(ctx, d.DeepCopy(), client.RawPatch(types.MergePatchType, patch), client.FieldOwner(kube.Manager))
	if err != nil {
		return fmt.Errorf("scaling %s: %w", d.Name, err)
	}
	return nil
}

func runsFor(d *appsv1.Deployment) func(corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	return func(pod corev1.Pod) bool {
		ended := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		lost := pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > lostAfter
		return err == nil && selector.Matches(labels.Set(pod.Labels)) && !ended && !lost
	}
}
