// Package placement works out where the pods of some Deployments would land,
// without asking the scheduler. It is pure: it reads only what it is given.
//
// The scheduler's order and its choice among nodes cannot be known in advance,
// so the package reasons about all of them, and is definite only where they agree.
package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
)

// Cluster holds the little that placement needs of each node and pod, so that
// the largest clusters can be streamed through it. Nodes and pods may be added
// in any order, but not concurrently.
type Cluster struct {
	nodes      map[string]*node
	pods       map[string][]pod // by node name
	repellents map[repellentKey]repellent
}

type node struct {
	identity    *corev1.Node // name and labels only: what selectors read
	allocatable Resources
	taints      []corev1.Taint
	// noNetwork is the kubelet's message, if the node is not Ready only because it has no network plugin.
	noNetwork string
	unhealthy bool // it is not Ready for another reason
}

type pod struct {
	name     string // namespace/name
	requests Resources
	started  int64
	priority int32
}

// NewCluster returns a cluster with no nodes.
func NewCluster() *Cluster {
	return &Cluster{nodes: map[string]*node{}, pods: map[string][]pod{}, repellents: map[repellentKey]repellent{}}
}

// Nodes returns the number of nodes.
func (c *Cluster) Nodes() int { return len(c.nodes) }

// AddNode adds a node, or replaces the one of that name.
func (c *Cluster) AddNode(n *corev1.Node) {
	c.nodes[n.Name] = &node{
		identity:    &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: maps.Clone(n.Labels)}},
		allocatable: resourcesOf(n.Status.Allocatable),
		taints:      effectiveTaints(n),
		noNetwork:   MissingNetwork(n),
		unhealthy:   !isReady(n) && MissingNetwork(n) == "",
	}
}

// AddPod counts a pod against its node, and keeps no reference to it. A pod
// that is finished, terminating or not bound holds no lasting room and is ignored.
func (c *Cluster) AddPod(p *corev1.Pod) {
	finished := p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
	if finished || p.DeletionTimestamp != nil || p.Spec.NodeName == "" {
		return
	}
	started := p.CreationTimestamp
	if p.Status.StartTime != nil {
		started = *p.Status.StartTime
	}
	c.pods[p.Spec.NodeName] = append(c.pods[p.Spec.NodeName], pod{
		name:     p.Namespace + "/" + p.Name,
		requests: podResources(resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{UseStatusResources: true})),
		started:  started.Unix(),
		priority: schedulinghelper.PodPriority(p),
	})
	c.addRepellents(p)
}

// effectiveTaints returns the taints that keep pods off, with those that the
// node lifecycle controller is yet to add. They come first, being the cause of
// the others more often than not.
func effectiveTaints(n *corev1.Node) []corev1.Taint {
	var taints []corev1.Taint
	if !isReady(n) {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	}
	if n.Spec.Unschedulable {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	for _, t := range n.Spec.Taints {
		if t.Effect != corev1.TaintEffectPreferNoSchedule {
			taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect})
		}
	}
	return taints
}

func isReady(n *corev1.Node) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
