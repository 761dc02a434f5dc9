package placement

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// A repellent is a required anti-affinity term of a running pod. It binds the
// pods that it selects too.
type repellent struct {
	namespace string
	term      *corev1.PodAffinityTerm
}

type repellentKey struct {
	namespace, selector, topology, namespaces string
	selectsNamespaces                         bool
}

func (c *Cluster) addRepellents(p *corev1.Pod) {
	for _, term := range antiAffinity(&p.Spec) {
		key := repellentKey{
			p.Namespace, metav1.FormatLabelSelector(term.LabelSelector), term.TopologyKey,
			strings.Join(term.Namespaces, ","), term.NamespaceSelector != nil,
		}
		if _, seen := c.repellents[key]; !seen {
			c.repellents[key] = repellent{p.Namespace, term.DeepCopy()}
		}
	}
}

// repels reports whether a running pod may keep w's pods off some node, in a
// way that w's own spec does not already say.
func (c *Cluster) repels(w *workload) bool {
	d := w.Deployment
	for _, r := range c.repellents {
		inScope := r.term.NamespaceSelector != nil || slices.Contains(r.term.Namespaces, d.Namespace) ||
			len(r.term.Namespaces) == 0 && r.namespace == d.Namespace
		if !inScope || w.onePerNode && separatesReplicas(*r.term, d) {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(r.term.LabelSelector)
		if err == nil && selector.Matches(labels.Set(d.Spec.Template.Labels)) {
			return true
		}
	}
	return false
}

func antiAffinity(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// separatesReplicas reports whether term says exactly "one pod of d on a node".
// A Deployment's selector is immutable, so that holds against its old pods too.
func separatesReplicas(term corev1.PodAffinityTerm, d *appsv1.Deployment) bool {
	if term.TopologyKey != corev1.LabelHostname || term.NamespaceSelector != nil ||
		len(term.MatchLabelKeys)+len(term.MismatchLabelKeys) > 0 ||
		slices.ContainsFunc(term.Namespaces, func(ns string) bool { return ns != d.Namespace }) {
		return false
	}
	selected, termErr := metav1.LabelSelectorAsMap(term.LabelSelector)
	own, ownErr := metav1.LabelSelectorAsMap(d.Spec.Selector)
	return termErr == nil && ownErr == nil && len(own) > 0 && maps.Equal(selected, own)
}

// hasOtherConstraints reports whether d's pods ask for something that is not
// modelled. Such a thing can only rule nodes out, so a refusal stays true.
func hasOtherConstraints(d *appsv1.Deployment) bool {
	spec := &d.Spec.Template.Spec
	if a := spec.Affinity; a != nil && a.PodAffinity != nil &&
		len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		return true
	}
	for name := range defaultedRequests(spec) {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage {
			return true
		}
	}
	return len(spec.SchedulingGates)+len(spec.ResourceClaims) > 0 || usesHostPort(spec) ||
		slices.ContainsFunc(antiAffinity(spec), func(t corev1.PodAffinityTerm) bool { return !separatesReplicas(t, d) }) ||
		slices.ContainsFunc(spec.TopologySpreadConstraints, func(t corev1.TopologySpreadConstraint) bool {
			return t.WhenUnsatisfiable == corev1.DoNotSchedule
		})
}

func usesHostPort(spec *corev1.PodSpec) bool {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, port := range c.Ports {
			if port.HostPort != 0 || spec.HostNetwork {
				return true
			}
		}
	}
	return false
}

// bypassesScheduler reports whether something other than kube-scheduler places
// the pod, so that not even a refusal can be trusted.
func bypassesScheduler(spec *corev1.PodSpec) bool {
	return spec.NodeName != "" || spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName
}
