package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// machineStart is the time from asking a cloud for a machine until its node is Ready.
	machineStart = 45 * time.Second
	// autoscalerScan is cluster-autoscaler's default --scan-interval.
	autoscalerScan = 10 * time.Second

	fargateScheduler = "fargate-scheduler"
	fargateLabel     = "eks.amazonaws.com/compute-type"
)

// fargateNode returns the node of one pod. Its taint keeps other pods away.
func fargateNode(number int) Node {
	return Node{
		Name: fmt.Sprintf("fargate-ip-10-0-0-%d.ec2.internal", number), CPU: "2", Memory: "4Gi", Pods: 1,
		Labels: map[string]string{fargateLabel: "fargate"},
		Taints: []corev1.Taint{{Key: fargateLabel, Value: "fargate", Effect: corev1.TaintEffectNoSchedule}},
	}
}

// imitateFargate gives each new pod to a scheduler that reports nothing until the pod's own node is there.
func (c *Cluster) imitateFargate(ctx context.Context) error {
	numbers := map[types.UID]int{}
	c.pollUnboundPods(time.Second, func(ctx context.Context, pod corev1.Pod) {
		if pod.Spec.SchedulerName != fargateScheduler || time.Since(pod.CreationTimestamp.Time) < machineStart {
			return
		}
		if numbers[pod.UID] == 0 {
			numbers[pod.UID] = len(numbers) + 2 // CoreDNS has the first node.
		}
		node := fargateNode(numbers[pod.UID])
		if client.IgnoreAlreadyExists(c.AddNode(ctx, node)) != nil {
			return
		}
		binding := &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: node.Name},
		}
		// After a failure, the next poll tries again.
		_ = c.Clientset.CoreV1().Pods(pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{})
	})
	return c.AddWebhook(ctx, Webhook{
		Name: "0500-amazon-eks-fargate-mutation.amazonaws.com", Resource: "pods",
		Review: func(request *admissionv1.AdmissionRequest) ([]PatchOperation, error) {
			if request.Operation != admissionv1.Create {
				return nil, nil
			}
			operation, err := setField("/spec/schedulerName", fargateScheduler)
			return []PatchOperation{operation}, err
		},
	})
}

// imitateAutoscaler adds one node some time after the scheduler has first found no room for a pod.
func (c *Cluster) imitateAutoscaler(ctx context.Context) error {
	scaled := false
	c.pollUnboundPods(autoscalerScan, func(ctx context.Context, pod corev1.Pod) {
		unschedulable := slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Reason == corev1.PodReasonUnschedulable
		})
		if scaled || !unschedulable {
			return
		}
		c.recordEvent(ctx, &pod, corev1.EventSource{Component: "cluster-autoscaler"}, corev1.EventTypeNormal,
			"TriggeredScaleUp", "pod triggered scale-up: [{workers 0->1 (max: 1)}]")
		if sleep(ctx, machineStart) {
			scaled = c.AddNode(ctx, Node{Name: "workers-1"}) == nil
		}
	})
	return c.Client.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "cluster-autoscaler-status", Namespace: metav1.NamespaceSystem},
		Data:       map[string]string{"status": "autoscalerStatus: Running\n"},
	})
}

// pollUnboundPods calls visit for each pod that has no node, one at a time, until the cluster is closed.
func (c *Cluster) pollUnboundPods(interval time.Duration, visit func(context.Context, corev1.Pod)) {
	ctx, cancel := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	polling.Go(func() {
		for sleep(ctx, interval) {
			pods, err := c.Clientset.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="})
			if err != nil {
				continue
			}
			for _, pod := range pods.Items {
				visit(ctx, pod)
			}
		}
	})
	c.stops = append(c.stops, func() {
		cancel()
		polling.Wait()
	})
}
