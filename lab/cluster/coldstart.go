package cluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// What a cluster needs before Flux: a network plugin, and perhaps the Flux Operator.

const (
	operatorImage = "flux-operator"
	// noNetworkMessage is what a kubelet reports when containerd finds no CNI configuration.
	noNetworkMessage = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady " +
		"message:Network plugin returns error: cni plugin not initialized"
)

func (p *pod) isNetworkPlugin() bool {
	owner := metav1.GetControllerOf(p.object)
	return p.object.Spec.HostNetwork && owner != nil && owner.Kind == "DaemonSet"
}

// connectNode makes the pod's node Ready if it had no network, as the kubelet and the node controller would.
func (p *pod) connectNode(ctx context.Context) error {
	nodes := p.kubelet.cluster.Clientset.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := nodes.Get(ctx, p.object.Spec.NodeName, metav1.GetOptions{})
		if err != nil || node.Status.Conditions[0].Message != noNetworkMessage {
			return err
		}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == corev1.TaintNodeNotReady
		})
		node, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
		ready := &node.Status.Conditions[0]
		ready.Status, ready.Reason, ready.Message = corev1.ConditionTrue, "KubeletReady", ""
		_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

// addOperator must be called before the cluster has a node, and so any pod.
func (k *kubelet) addOperator(ctx context.Context) error {
	operator, err := k.cluster.tools.Operator(ctx)
	k.programs[operatorImage], k.operatorManifests = operator.Program, operator.Manifests
	return err
}

// asOperator adds what the operator's image would: its manifests, and FIPS mode, without which it does not start.
func (p *pod) asOperator(env, args []string) (allEnv, allArgs []string) {
	return append(env, "GODEBUG=fips140=on", "RUNTIME_NAMESPACE="+p.object.Namespace),
		append(args, "--storage-path="+p.kubelet.operatorManifests, "--web-server-port=0", "--enable-leader-election=false")
}
