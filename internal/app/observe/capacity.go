package observe

import (
	"cmp"
	"context"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/sizing/placement"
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
			autoscaler = cmp.Or(autoscaler, runsAutoscaler(pod))
		})
	}, func() { managed = managedAutoscaler(ctx, api) })
	autoscaler = cmp.Or(autoscaler, managed)
	if autoscaler == "" && nodesErr == nil && room.Nodes() == 0 {
		autoscaler = serverless(ctx, api)
	}
	return room, autoscaler, cmp.Or(nodesErr, podsErr)
}

// runsAutoscaler returns the autoscaler that a pod runs, if any.
// OpenShift runs cluster-autoscaler-operator on every cluster, also on one that does not scale.
func runsAutoscaler(pod *corev1.Pod) string {
	for _, name := range []string{"cluster-autoscaler", "karpenter"} {
		matches := strings.Contains(pod.Name, name) && !strings.Contains(pod.Name, name+"-operator")
		if matches && pod.Status.Phase == corev1.PodRunning {
			return name
		}
	}
	return ""
}

// serverless recognises a platform that has no node until it has a pod, by an object that it installs.
func serverless(ctx context.Context, api *cluster.Client) string {
	const fargateWebhook = "0500-amazon-eks-fargate-mutation.amazonaws.com"
	if hook, _ := cluster.Get[admissionv1.MutatingWebhookConfiguration](ctx, api, "", fargateWebhook); hook != nil {
		return "Fargate"
	}
	const autopilotCRD = "allowlistedworkloads.auto.gke.io"
	if crd, _ := cluster.Get[apiextensionsv1.CustomResourceDefinition](ctx, api, "", autopilotCRD); crd != nil {
		return "GKE Autopilot"
	}
	return ""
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
