package placement

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// Workload is a Deployment that is about to be applied.
type Workload struct {
	// Deployment is as rendered, with the user's patches.
	Deployment *appsv1.Deployment
	// Priority is the value of its pods' PriorityClass.
	Priority int32
	// Preempts is false for the preemptionPolicy Never.
	Preempts bool
	// Running names the Deployment's pods that exist now, in its namespace.
	Running []string
	// Unchanged says that the pod template stays: bound pods stay where they
	// are, and only missing replicas need room.
	Unchanged bool
	// Earlier marks a workload that is installed before the others, and is counted only for the room that it takes.
	Earlier bool
}

// Barrier is what keeps pods off a node however empty it is. The empty Barrier
// means that nothing does.
type Barrier string

// The barriers, worded to follow "the node is".
const (
	NotReady    Barrier = "not Ready"
	Cordoned    Barrier = "cordoned"
	Tainted     Barrier = "tainted"
	OtherOS     Barrier = "of another OS"
	NotSelected Barrier = "not selected"
)

// workload is a Workload with what the search asks of it worked out.
type workload struct {
	Workload
	index       int
	requests    Resources
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	onePerNode  bool

	replicas, unavailable int
	recreate              bool

	missing  int  // pods to place
	safe     bool // its pods find room at once, wherever the others go
	abundant bool // it fits on more nodes than all the pods together can fill
}

func newWorkload(in Workload, index int) *workload {
	d := in.Deployment
	spec := &d.Spec.Template.Spec
	w := &workload{
		Workload: in,
		index:    index,
		requests: Requests(spec),
		affinity: nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec}),
		// The DefaultTolerationSeconds admission plugin adds these two to every pod.
		tolerations: append(slices.Clone(spec.Tolerations),
			corev1.Toleration{
				Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
			},
			corev1.Toleration{
				Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
			}),
		onePerNode: slices.ContainsFunc(antiAffinity(spec),
			func(t corev1.PodAffinityTerm) bool { return separatesReplicas(t, d) }),
		replicas: int(max(0, ptr.Deref(d.Spec.Replicas, 1))),
		recreate: d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType,
	}
	rolling := ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
	w.unavailable = scaled(rolling.MaxUnavailable, w.replicas, false)
	if w.unavailable == 0 && scaled(rolling.MaxSurge, w.replicas, true) == 0 {
		w.unavailable = 1 // as the Deployment controller does, to make progress
	}
	w.missing = w.replicas
	return w
}

func scaled(bound *intstr.IntOrString, replicas int, roundUp bool) int {
	n, err := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(bound, intstr.FromString("25%")),
		replicas, roundUp)
	if err != nil || n < 0 {
		return replicas // the API server rejects it; that is not a lack of room
	}
	return n
}

// tally counts a workload's bound pods.
type tally struct{ current, old int }

// waits reports whether the Deployment controller may have a new pod waiting for
// a node. maxSurge sets no bound on that: a terminating pod does not count
// against it, yet holds its room. Only Recreate waits until the old pods are gone.
func (w *workload) waits(t tally) bool {
	return t.current < w.replicas && (!w.recreate || t.old == 0)
}

// retires reports whether the Deployment controller may delete an old, or a current, pod.
func (w *workload) retires(t tally, old bool) bool {
	if !old {
		return t.current > w.replicas
	}
	return w.recreate || t.current+t.old > w.replicas-w.unavailable
}

func (w *workload) outranks(priority int32) bool {
	return w.Preempts && w.Priority > priority
}

// barrier returns what keeps w off n. The selector comes first, since it is no
// use to wait for, or to tolerate, a node that is not selected.
func (w *workload) barrier(n *node) (Barrier, *corev1.Taint) {
	// The scheduler, too, takes a term that does not parse as matching nothing.
	if selected, _ := w.affinity.Match(n.identity); !selected {
		want, have := w.Deployment.Spec.Template.Spec.NodeSelector[corev1.LabelOSStable], n.identity.Labels[corev1.LabelOSStable]
		if want != "" && have != "" && want != have {
			return OtherOS, nil
		}
		return NotSelected, nil
	}
	// A cluster that does not know the operators Lt and Gt rejects the pod, so they can be taken as known.
	taint, found := schedulinghelper.FindMatchingUntoleratedTaint(klog.Logger{}, n.taints, w.tolerations, nil, true)
	if !found {
		return "", nil
	}
	switch taint.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable:
		return NotReady, &taint
	case corev1.TaintNodeUnschedulable:
		return Cordoned, &taint
	}
	return Tainted, &taint
}
