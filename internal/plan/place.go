package plan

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

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/placement"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Place says where the pods of the plan's choice, or of a smaller one, would land.
func (d *Desired) Place(s *state.State, choice sizing.Choice) placement.Result {
	request := placement.Request{Workloads: d.Workloads(s, choice)}
	gone := slices.Concat(d.Dropped, flux.Without(d.Choice.Components, choice.Components))
	for _, pod := range s.Install.Pods {
		stops := d.Upgrade.StopsFlux && flux.ControllerOf(pod.Labels["app"]) != ""
		if stops || slices.Contains(gone, pod.Labels["app"]) {
			request.Leaving = append(request.Leaving, client.ObjectKeyFromObject(pod))
		}
	}
	return d.placeAfterPrerequisites(s, request)
}

// Fits reports whether the pods of the plan's choice, or of a smaller one, are sure to find room.
func (d *Desired) Fits(s *state.State, choice sizing.Choice) bool {
	return d.Place(s, choice).Verdict == placement.Fits
}

// Workloads returns the Deployments of a choice. For a smaller choice than the
// plan's they are derived from the plan's own, which spares a build for each.
func (d *Desired) Workloads(s *state.State, choice sizing.Choice) []placement.Workload {
	classes := slices.Concat(kube.AllAs[schedulingv1.PriorityClass](d.Wanted(), "PriorityClass"), s.Cluster.Priorities.Value)
	gone := flux.Without(d.Choice.Components, choice.Components)
	shrinks := choice.Size == config.Small && d.Choice.Size != config.Small

	var workloads []placement.Workload
	for _, o := range d.Objects {
		if o.GetKind() != "Deployment" || slices.Contains(gone, o.GetLabels()[flux.ComponentLabel]) {
			continue
		}
		deployment, err := kube.As[appsv1.Deployment](o.Unstructured)
		if err != nil || len(deployment.Spec.Template.Spec.Containers) == 0 {
			continue // its dry run names the fault
		}
		admit(&deployment.Spec.Template.Spec, s.Cluster.Runtimes.Value)
		if shrinks {
			deployment.Spec.Template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
				corev1.ResourceCPU:    *resource.NewMilliQuantity(render.SmallMilliCPU, resource.DecimalSI),
				corev1.ResourceMemory: *resource.NewQuantity(render.SmallMemoryMiB<<20, resource.BinarySI),
			}
		}
		w := placement.Workload{Deployment: deployment, Running: podsOf(deployment, s.Install.Pods), Unchanged: !shrinks && o.keepsPods()}
		if d.Upgrade.StopsFlux {
			w.Running, w.Unchanged = nil, false
		}
		w.Priority, w.Preempts = priority(deployment.Spec.Template.Spec.PriorityClassName, classes)
		workloads = append(workloads, w)
	}
	return workloads
}

// admit adds what admission gives a pod for its RuntimeClass.
func admit(pod *corev1.PodSpec, classes []*nodev1.RuntimeClass) {
	class := kube.Named(classes, *cmp.Or(pod.RuntimeClassName, new("")))
	if class != nil && class.Overhead != nil {
		pod.Overhead = class.Overhead.PodFixed
	}
	if class != nil && class.Scheduling != nil {
		pod.NodeSelector = labels.Merge(pod.NodeSelector, class.Scheduling.NodeSelector)
		pod.Tolerations = append(pod.Tolerations, class.Scheduling.Tolerations...)
	}
}

// keepsPods reports whether a Deployment's pod template stays as it is.
func (o *Object) keepsPods() bool {
	if o.Live == nil {
		return false
	}
	live, _, _ := unstructured.NestedFieldNoCopy(o.Live.Object, "spec", "template")
	want, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "template")
	return o.Action == Keep || !o.losesField && kube.Contains(live, want)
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
