package observe

import (
	"cmp"
	"context"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/placement"
)

// capacity reads every node and pod, and notes what may add a node.
func capacity(ctx context.Context, api *cluster.Client) (room *placement.Cluster, autoscaler string, err error) {
	room = placement.NewCluster()
	var mu sync.Mutex
	var nodesErr, podsErr error
	var managed string
	parallel(func() {
		nodesErr = api.EachNode(ctx, func(node *corev1.Node) {
			mu.Lock()
			defer mu.Unlock()
			room.AddNode(node)
			autoscaler = cmp.Or(autoscaler, madeBy(node))
		})
	}, func() {
		podsErr = api.EachPod(ctx, func(pod *corev1.Pod) {
			mu.Lock()
			defer mu.Unlock()
			room.AddPod(pod)
			for _, name := range []string{"cluster-autoscaler", "karpenter"} {
				if strings.Contains(pod.Name, name) && pod.Status.Phase == corev1.PodRunning {
					autoscaler = name
				}
			}
		})
	}, func() { managed = managedAutoscaler(ctx, api) })
	return room, cmp.Or(autoscaler, managed), cmp.Or(nodesErr, podsErr)
}

// managedAutoscaler finds one that runs outside the cluster, by the status or the API that it leaves.
func managedAutoscaler(ctx context.Context, api *cluster.Client) string {
	var status *corev1.ConfigMap
	var pools []*metav1.PartialObjectMetadata
	parallel(func() {
		status, _ = cluster.Get[corev1.ConfigMap](ctx, api, metav1.NamespaceSystem, "cluster-autoscaler-status")
	}, func() {
		pools = list[metav1.PartialObjectMetadata](ctx, api, "nodepools.karpenter.sh", "", "").Value
	})
	switch {
	case status != nil:
		return "cluster-autoscaler"
	case len(pools) > 0:
		return "karpenter"
	}
	return ""
}

func madeBy(node *corev1.Node) string {
	switch {
	case node.Labels["karpenter.sh/nodepool"] != "":
		return "karpenter"
	case node.Labels[fargateLabel] == "fargate":
		return "Fargate"
	case strings.HasPrefix(node.Name, "gk3-"):
		return "GKE Autopilot"
	}
	return ""
}
