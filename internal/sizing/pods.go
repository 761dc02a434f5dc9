package sizing

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/sizing/placement"
)

// Pods are the controllers that a run wants, and the cluster that must have room for them.
type Pods struct {
	Choice Choice
	// Objects are Flux's own. Unchanged names the Deployments whose pods stay as they are.
	Objects   []*unstructured.Unstructured
	Unchanged []string
	// Dropped are the controllers that are removed. Stops says that all are stopped before the new ones start.
	Dropped []string
	Stops   bool
	// Earlier are the objects that the prerequisites create. BringsNetwork says that one may be a network plugin.
	Earlier       []*unstructured.Unstructured
	BringsNetwork bool

	// Room is nil if the nodes could not be read. Running are the pods in Flux's namespace.
	Room       *placement.Cluster
	Running    []*corev1.Pod
	Priorities []*schedulingv1.PriorityClass
	Runtimes   []*nodev1.RuntimeClass
}

// Place says where the pods of the run's choice, or of a smaller one, would land.
func (p Pods) Place(choice Choice) placement.Result {
	room, request := p.Room, placement.Request{Workloads: p.Workloads(choice)}
	gone := slices.Concat(p.Dropped, flux.Without(p.Choice.Components, choice.Components))
	for _, pod := range p.Running {
		stops := p.Stops && flux.ControllerOf(pod.Labels["app"]) != ""
		if stops || slices.Contains(gone, pod.Labels["app"]) {
			request.Leaving = append(request.Leaving, client.ObjectKeyFromObject(pod))
		}
	}
	if p.BringsNetwork {
		room = room.Without(placement.StartupTaint)
	}
	for _, kind := range []string{"DaemonSet", "Deployment", "StatefulSet"} {
		// The three kinds agree on replicas and the pod template.
		for _, deployment := range kube.AllAs[appsv1.Deployment](p.Earlier, kind) {
			w := p.admitted(deployment)
			w.Earlier = true
			if kind == "DaemonSet" {
				room = room.WithDaemon(w)
			} else {
				request.Workloads = append(request.Workloads, w)
			}
		}
	}
	return room.Place(request)
}

// Fits reports whether the pods of the run's choice, or of a smaller one, are sure to find room.
func (p Pods) Fits(choice Choice) bool {
	return p.Place(choice).Verdict == placement.Fits
}

// Workloads returns the Deployments of a choice. For a smaller choice than the
// run's they are derived from the run's own, which spares a build for each.
func (p Pods) Workloads(choice Choice) []placement.Workload {
	gone := flux.Without(p.Choice.Components, choice.Components)
	shrinks := choice.Size == config.Small && p.Choice.Size != config.Small

	var workloads []placement.Workload
	// The dry run of a Deployment that is not valid names the fault.
	for _, deployment := range kube.AllAs[appsv1.Deployment](p.Objects, "Deployment") {
		if slices.Contains(gone, deployment.Labels[flux.ComponentLabel]) ||
			len(deployment.Spec.Template.Spec.Containers) == 0 {
			continue
		}
		if shrinks {
			deployment.Spec.Template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
				corev1.ResourceCPU:    *resource.NewMilliQuantity(render.SmallMilliCPU, resource.DecimalSI),
				corev1.ResourceMemory: *resource.NewQuantity(render.SmallMemoryMiB<<20, resource.BinarySI),
			}
		}
		w := p.admitted(deployment)
		if !p.Stops {
			w.Running, w.Unchanged = podsOf(deployment, p.Running), !shrinks && slices.Contains(p.Unchanged, deployment.Name)
		}
		workloads = append(workloads, w)
	}
	return workloads
}

// admitted adds what admission gives a pod for its RuntimeClass and its PriorityClass.
func (p Pods) admitted(deployment *appsv1.Deployment) placement.Workload {
	pod := &deployment.Spec.Template.Spec
	class := kube.Named(p.Runtimes, *cmp.Or(pod.RuntimeClassName, new("")))
	if class != nil && class.Overhead != nil {
		pod.Overhead = class.Overhead.PodFixed
	}
	if class != nil && class.Scheduling != nil {
		pod.NodeSelector = labels.Merge(pod.NodeSelector, class.Scheduling.NodeSelector)
		pod.Tolerations = append(pod.Tolerations, class.Scheduling.Tolerations...)
	}
	planned := kube.AllAs[schedulingv1.PriorityClass](slices.Concat(p.Objects, p.Earlier), "PriorityClass")
	w := placement.Workload{Deployment: deployment}
	w.Priority, w.Preempts = priority(pod.PriorityClassName, slices.Concat(planned, p.Priorities))
	return w
}

func podsOf(deployment *appsv1.Deployment, pods []*corev1.Pod) []string {
	selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
	var names []string
	for _, pod := range pods {
		if err == nil && selector.Matches(labels.Set(pod.Labels)) && pod.Status.Phase != corev1.PodFailed {
			names = append(names, pod.Name)
		}
	}
	return names
}

func priority(class string, classes []*schedulingv1.PriorityClass) (value int32, preempts bool) {
	for _, c := range classes {
		if c.Name == class || class == "" && c.GlobalDefault {
			return c.Value, c.PreemptionPolicy == nil || *c.PreemptionPolicy != corev1.PreemptNever
		}
	}
	if class == "system-cluster-critical" { // built in, for a caller who may not list the classes
		return 2_000_000_000, true
	}
	return 0, true
}

// Requests adds up the pods of a choice.
func (p Pods) Requests(choice Choice) (total placement.Resources) {
	for _, w := range p.Workloads(choice) {
		pod, replicas := placement.Requests(&w.Deployment.Spec.Template.Spec), int64(Replicas(w))
		total.Pods, total.CPU, total.Memory = total.Pods+replicas, total.CPU+replicas*pod.CPU, total.Memory+replicas*pod.Memory
	}
	return total
}

// Replicas returns how many pods a workload wants.
func Replicas(w placement.Workload) int32 { return *cmp.Or(w.Deployment.Spec.Replicas, new(int32(1))) }

// Holds reports whether one of the open nodes, if there are any, has that much memory in all.
func Holds(nodes []placement.NodeFit, memory int64) bool {
	open := slices.DeleteFunc(slices.Clone(nodes), func(n placement.NodeFit) bool { return n.Barrier != "" })
	return len(open) == 0 ||
		slices.ContainsFunc(open, func(n placement.NodeFit) bool { return n.Allocatable.Memory >= memory })
}
