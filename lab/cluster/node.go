package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// Node describes a node. The zero value is Ready and roomy.
type Node struct {
	// Name may be left out in Options, where nodes are then called n1, n2 and so on.
	Name string
	// CPU, Memory and Pods are what is allocatable: 8, 32Gi and 110 if unset.
	CPU, Memory string
	Pods        int
	// Labels are laid over the usual ones for OS, architecture and host name.
	Labels map[string]string
	Taints []corev1.Taint
	// Unschedulable and NotReady also add the taint that Kubernetes would.
	Unschedulable, NotReady bool
	// NoNetwork keeps the node NotReady until a pod of a DaemonSet on the host's network is Ready on it.
	NoNetwork bool
	// Fillers are pods that are on the node from the start.
	Fillers []Filler
}

// Filler is a pod that only takes up room.
type Filler struct {
	Name string
	// Namespace is "default" if unset. It is created if need be.
	Namespace string
	// CPU and Memory are the requests; either may be unset.
	CPU, Memory   string
	PriorityClass string
}

const fillerImage = "filler"

// SmallBusyNode returns a node with 1 CPU, of which system pods have requested 750m.
func SmallBusyNode() Node {
	system := func(name, cpu, memory string) Filler {
		return Filler{
			Name: name, Namespace: metav1.NamespaceSystem, CPU: cpu, Memory: memory, PriorityClass: "system-node-critical",
		}
	}
	return Node{Name: "n1", CPU: "1", Memory: "2Gi", Fillers: []Filler{
		system("network", "300m", "256Mi"),
		system("dns", "250m", "128Mi"),
		system("logging", "200m", "256Mi"),
	}}
}

// AddNode adds a node and its fillers.
func (c *Cluster) AddNode(ctx context.Context, node Node) error {
	status, err := node.status(c.kubelet.logs.Port)
	if err != nil {
		return fmt.Errorf("add node %s: %w", node.Name, err)
	}
	labels := map[string]string{
		corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", corev1.LabelHostname: node.Name,
	}
	maps.Copy(labels, node.Labels)
	if err := c.Client.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: labels},
		Spec:       corev1.NodeSpec{Unschedulable: node.Unschedulable, Taints: node.taints()},
		Status:     status,
	}); err != nil {
		return fmt.Errorf("add node %s: %w", node.Name, err)
	}
	for _, filler := range node.Fillers {
		if err := c.AddFiller(ctx, node.Name, filler); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) taints() []corev1.Taint {
	taints := slices.Clone(n.Taints)
	if n.Unschedulable {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	if n.NotReady || n.NoNetwork {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	}
	return taints
}

func (n Node) status(kubeletPort int) (corev1.NodeStatus, error) {
	allocatable, err := quantities(map[corev1.ResourceName]string{
		corev1.ResourceCPU:              cmp.Or(n.CPU, "8"),
		corev1.ResourceMemory:           cmp.Or(n.Memory, "32Gi"),
		corev1.ResourcePods:             strconv.Itoa(cmp.Or(n.Pods, 110)),
		corev1.ResourceEphemeralStorage: "100Gi",
	})
	ready := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}
	if n.NotReady {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "KubeletNotReady", "container runtime is down"
	}
	if n.NoNetwork {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "KubeletNotReady", noNetworkMessage
	}
	return corev1.NodeStatus{
		Capacity:        allocatable,
		Allocatable:     allocatable,
		Conditions:      []corev1.NodeCondition{ready},
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback.IP}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(kubeletPort)}},
		NodeInfo: corev1.NodeSystemInfo{
			KubeletVersion:  "v" + tools.KubernetesVersion,
			OperatingSystem: cmp.Or(n.Labels[corev1.LabelOSStable], "linux"),
			Architecture:    cmp.Or(n.Labels[corev1.LabelArchStable], "amd64"),
		},
	}, err
}

// AddFiller puts a pod on a node, without asking the scheduler.
func (c *Cluster) AddFiller(ctx context.Context, node string, filler Filler) error {
	requests, err := quantities(map[corev1.ResourceName]string{
		corev1.ResourceCPU: filler.CPU, corev1.ResourceMemory: filler.Memory,
	})
	if err != nil {
		return fmt.Errorf("add pod %s: %w", filler.Name, err)
	}
	namespace := cmp.Or(filler.Namespace, metav1.NamespaceDefault)
	// Admission wants the ServiceAccount, and the controller that makes it may not be running.
	for _, needed := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default", Namespace: namespace}},
	} {
		if err := client.IgnoreAlreadyExists(c.Client.Create(ctx, needed)); err != nil {
			return fmt.Errorf("prepare namespace %s: %w", namespace, err)
		}
	}
	if err := c.Client.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: filler.Name, Namespace: namespace},
		Spec: corev1.PodSpec{
			NodeName:          node,
			PriorityClassName: filler.PriorityClass,
			Containers: []corev1.Container{
				{Name: "main", Image: fillerImage, Resources: corev1.ResourceRequirements{Requests: requests}},
			},
		},
	}); err != nil {
		return fmt.Errorf("add pod %s: %w", filler.Name, err)
	}
	return nil
}

// quantities parses the amounts that are set.
func quantities(amounts map[corev1.ResourceName]string) (corev1.ResourceList, error) {
	list := corev1.ResourceList{}
	for name, amount := range amounts {
		if amount == "" {
			continue
		}
		quantity, err := resource.ParseQuantity(amount)
		if err != nil {
			return nil, fmt.Errorf("%s %q: %w", name, amount, err)
		}
		list[name] = quantity
	}
	return list, nil
}
