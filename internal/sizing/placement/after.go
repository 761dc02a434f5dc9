package placement

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// MissingNetwork returns the kubelet's message if a node is not Ready only because it has no network plugin.
func MissingNetwork(n *corev1.Node) string {
	for _, c := range n.Status.Conditions {
		// The kubelet lists all its reasons in one message. The others that a new node has pass by themselves.
		unhealthy := strings.Contains(c.Message, "PLEG") || strings.Contains(c.Message, "runtime is down")
		if c.Type == corev1.NodeReady && c.Status == corev1.ConditionFalse &&
			strings.Contains(c.Message, "NetworkPluginNotReady") && !unhealthy {
			return c.Message
		}
	}
	return ""
}

// Without returns the cluster after its healthy nodes have lost some taints. It does not change c.
func (c *Cluster) Without(removed func(corev1.Taint) bool) *Cluster {
	after := &Cluster{nodes: maps.Clone(c.nodes), pods: c.pods, repellents: c.repellents}
	for name, n := range c.nodes {
		if !n.unhealthy {
			changed := *n
			changed.taints, changed.noNetwork = slices.DeleteFunc(slices.Clone(n.taints), removed), ""
			after.nodes[name] = &changed
		}
	}
	return after
}

// WithDaemon returns the cluster with one pod of a DaemonSet on each node that accepts it. It does not change c.
func (c *Cluster) WithDaemon(daemon Workload) *Cluster {
	after := &Cluster{nodes: c.nodes, pods: maps.Clone(c.pods), repellents: c.repellents}
	w := newWorkload(daemon, 0)
	for name, n := range c.nodes {
		if barrier, _ := w.barrier(n); barrier == "" {
			after.pods[name] = append(slices.Clip(c.pods[name]), pod{
				name: daemon.Deployment.Namespace + "/" + daemon.Deployment.Name, requests: w.requests,
				started: math.MaxInt64, priority: daemon.Priority,
			})
		}
	}
	return after
}

// StartupTaint reports whether a taint is one that a new node sheds by itself.
func StartupTaint(taint corev1.Taint) bool {
	return slices.ContainsFunc([]string{"not-ready", "uninitialized", "network-unavailable", "unregistered", "startup"},
		func(word string) bool { return strings.Contains(taint.Key, word) })
}
