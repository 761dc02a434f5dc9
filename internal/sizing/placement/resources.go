package placement

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Resources is an amount of what the scheduler counts on a node.
type Resources struct {
	CPU     int64 // millicores
	Memory  int64 // bytes
	Storage int64 // bytes of ephemeral storage
	Pods    int64 // slots
}

// Requests returns what one pod with this spec takes from a node, with init
// containers, sidecars and overhead. As on the API server, a limit without a
// request is the request.
func Requests(spec *corev1.PodSpec) Resources {
	return podResources(defaultedRequests(spec))
}

func defaultedRequests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			requestLimits(&containers[i].Resources, nil)
		}
	}
	if pod.Spec.Resources != nil {
		// A pod-level limit stands in only for what no container requests.
		requestLimits(pod.Spec.Resources,
			resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{}))
	}
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}

func requestLimits(r *corev1.ResourceRequirements, except corev1.ResourceList) {
	if r.Requests == nil {
		r.Requests = corev1.ResourceList{}
	}
	for name, limit := range r.Limits {
		_, requested := r.Requests[name]
		_, excepted := except[name]
		if !requested && !excepted {
			r.Requests[name] = limit
		}
	}
}

func resourcesOf(list corev1.ResourceList) Resources {
	return Resources{list.Cpu().MilliValue(), list.Memory().Value(), list.StorageEphemeral().Value(), list.Pods().Value()}
}

func podResources(requests corev1.ResourceList) Resources {
	r := resourcesOf(requests)
	r.Pods = 1
	return r
}

func (r Resources) amounts() [4]int64 {
	return [4]int64{r.CPU, r.Memory, r.Storage, r.Pods}
}

func (r Resources) plus(o Resources) Resources {
	return Resources{r.CPU + o.CPU, r.Memory + o.Memory, r.Storage + o.Storage, r.Pods + o.Pods}
}

func (r Resources) minus(o Resources) Resources {
	return r.plus(o.times(-1))
}

func (r Resources) times(count int) Resources {
	n := int64(count)
	return Resources{r.CPU * n, r.Memory * n, r.Storage * n, r.Pods * n}
}

func (r Resources) atLeast(o Resources) Resources {
	return Resources{max(r.CPU, o.CPU), max(r.Memory, o.Memory), max(r.Storage, o.Storage), max(r.Pods, o.Pods)}
}

// holds reports whether need fits in r. Like the scheduler, it does not look at
// a resource that is not requested, even if the node is overcommitted on it.
func (r Resources) holds(need Resources) bool {
	return (need.CPU == 0 || need.CPU <= r.CPU) &&
		(need.Memory == 0 || need.Memory <= r.Memory) &&
		(need.Storage == 0 || need.Storage <= r.Storage) &&
		need.Pods <= r.Pods
}

// blockers returns how many pods, none larger than largest, it takes at least
// before r no longer holds need, which it does now.
func (r Resources) blockers(need, largest Resources) int64 {
	fewest := int64(math.MaxInt32)
	room, each := r.amounts(), largest.amounts()
	for i, amount := range need.amounts() {
		if amount > 0 && each[i] > 0 {
			fewest = min(fewest, (room[i]-amount)/each[i]+1)
		}
	}
	return fewest
}

// relieves reports whether freeing r helps a room that is too small for need.
func (r Resources) relieves(room, need Resources) bool {
	freed, have := r.amounts(), room.amounts()
	for i, amount := range need.amounts() {
		if freed[i] > 0 && amount > 0 && amount > have[i] {
			return true
		}
	}
	return false
}
