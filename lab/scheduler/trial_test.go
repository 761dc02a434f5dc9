package scheduler_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/sizing/placement"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

// A trial plays one scenario on the real control plane, and follows its pods.
type trial struct {
	*scenario
	t       *testing.T
	cluster *cluster.Cluster
	events  <-chan watch.Event

	pods      map[string]*corev1.Pod
	preempted map[string]*corev1.Pod
	changes   int // to any pod but a probe
	probes    int
}

// begin builds the scenario's cluster, and returns once the scheduler knows all of it.
func begin(t *testing.T, c *cluster.Cluster, s *scenario) *trial {
	t.Helper()
	t.Cleanup(func() { empty(t, c) })
	pods, ours := c.Clientset.CoreV1().Pods(metav1.NamespaceDefault), metav1.ListOptions{LabelSelector: caseLabel + "=" + s.name}
	none, err := pods.List(t.Context(), ours)
	check(t, err)
	ours.ResourceVersion = none.ResourceVersion
	watcher, err := pods.Watch(t.Context(), ours)
	check(t, err)
	t.Cleanup(watcher.Stop)

	r := &trial{scenario: s, t: t, cluster: c, events: watcher.ResultChan(), pods: map[string]*corev1.Pod{}, preempted: map[string]*corev1.Pod{}}
	for _, node := range s.nodes {
		check(t, c.AddNode(t.Context(), node))
	}
	for _, filler := range s.fillers {
		check(t, c.Client.Create(t.Context(), filler.DeepCopy()))
	}
	r.probe()
	for _, d := range s.installed {
		check(t, c.Client.Create(t.Context(), d.DeepCopy()))
	}
	r.await("the old pods run", func() bool { return all(s.installed, r.rolledOut) })
	return r
}

// empty removes owners before what they own, which they would otherwise make again.
func empty(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.ReplicaSet{}, &corev1.Pod{}, &corev1.Node{}} {
		check(t, c.Client.DeleteAllOf(ctx, kind, client.InNamespace(metav1.NamespaceDefault), client.GracePeriodSeconds(0)))
	}
}

// predict asks placement, with the nodes and pods as the API server has them.
func (r *trial) predict() placement.Result {
	var nodes corev1.NodeList
	check(r.t, r.cluster.Client.List(r.t.Context(), &nodes))
	room := placement.NewCluster()
	for i := range nodes.Items {
		room.AddNode(&nodes.Items[i])
	}
	for _, pod := range r.pods {
		room.AddPod(pod)
	}
	workloads := slices.Clone(r.workloads)
	for i, w := range workloads {
		for _, pod := range r.podsOf(w.Deployment) {
			workloads[i].Running = append(workloads[i].Running, pod.Name)
		}
	}
	return room.Place(placement.Request{Workloads: workloads})
}

// apply creates or updates the Deployments, in an order of the seed's choosing.
func (r *trial) apply() (applied []*appsv1.Deployment) {
	deployments := r.cluster.Clientset.AppsV1().Deployments(metav1.NamespaceDefault)
	for _, i := range r.Perm(len(r.workloads)) {
		d := r.workloads[i].Deployment
		var err error
		if slices.ContainsFunc(r.installed, func(old *appsv1.Deployment) bool { return old.Name == d.Name }) {
			_, err = deployments.Update(r.t.Context(), d, metav1.UpdateOptions{})
		} else {
			_, err = deployments.Create(r.t.Context(), d, metav1.CreateOptions{})
		}
		check(r.t, err)
		applied = append(applied, d)
	}
	return applied
}

// settle waits until nothing more will happen, and reports whether all was rolled out.
// A pod is also marked unschedulable while it only waits its turn, so the mark
// counts once the scheduler has been through its queue thrice with no pod changing.
func (r *trial) settle(deployments []*appsv1.Deployment) bool {
	for quiet := 0; quiet < 3; quiet++ {
		r.await("every Deployment is rolled out or blocked", func() bool {
			return all(deployments, func(d *appsv1.Deployment) bool { return r.rolledOut(d) || r.blocked(d) })
		})
		if all(deployments, r.rolledOut) {
			return true
		}
		before := r.changes
		if r.probe(); r.changes != before {
			quiet = -1
		}
	}
	return false
}

// probe sends a pod that fits nowhere to the back of the scheduler's queue, and waits for its refusal.
// The refusal names CPU only once the scheduler knows the last node, and so all of them.
func (r *trial) probe() {
	r.probes++
	pod := &corev1.Pod{ObjectMeta: r.meta(fmt.Sprintf("probe%d-%s", r.probes, r.name)), Spec: corev1.PodSpec{
		PriorityClassName: "last",
		NodeSelector:      map[string]string{corev1.LabelHostname: r.nodeName(len(r.nodes) - 1)},
		Tolerations:       []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		Containers:        []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Requests: amounts(1e6, 0)}}},
	}}
	check(r.t, r.cluster.Client.Create(r.t.Context(), pod))
	r.await("the scheduler refuses the probe", func() bool {
		seen := r.pods[pod.Name]
		return seen != nil && strings.Contains(condition(seen, corev1.PodScheduled).Message, "Insufficient cpu")
	})
}

func (r *trial) await(what string, holds func() bool) {
	timeout := time.After(time.Minute)
	for !holds() {
		select {
		case event := <-r.events:
			r.observe(event)
		case <-timeout:
			r.t.Fatalf("timed out waiting until %s\n%s", what, r)
		}
	}
}

func (r *trial) observe(event watch.Event) {
	pod, ok := event.Object.(*corev1.Pod)
	if !ok {
		r.t.Fatalf("the watch on pods ended: %v", event.Object)
	}
	r.pods[pod.Name] = pod
	if event.Type == watch.Deleted {
		delete(r.pods, pod.Name)
	}
	if condition(pod, corev1.DisruptionTarget).Reason == corev1.PodReasonPreemptionByScheduler {
		r.preempted[pod.Name] = pod
	}
	if !strings.HasPrefix(pod.Name, "probe") {
		r.changes++
	}
}

func (r *trial) podsOf(d *appsv1.Deployment) (pods []*corev1.Pod) {
	for _, pod := range r.pods {
		if pod.Labels["app"] == d.Name {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (r *trial) rolledOut(d *appsv1.Deployment) bool {
	pods := r.podsOf(d)
	return len(pods) == int(*d.Spec.Replicas) && all(pods, func(pod *corev1.Pod) bool {
		return r.runs(pod) && pod.Labels[oldLabel] == d.Spec.Template.Labels[oldLabel]
	})
}

func (r *trial) blocked(d *appsv1.Deployment) bool {
	pods := r.podsOf(d)
	return len(pods) >= int(*d.Spec.Replicas) && slices.ContainsFunc(pods, refused) &&
		all(pods, func(pod *corev1.Pod) bool { return r.runs(pod) || refused(pod) })
}

func (r *trial) runs(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && r.preempted[pod.Name] == nil
}

// refused reports whether the scheduler found no node for a pod, even by preemption.
func refused(pod *corev1.Pod) bool {
	return condition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable && pod.Status.NominatedNodeName == ""
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// String describes the nodes and pods, for a failed test.
func (r *trial) String() string {
	var lines []string
	for _, node := range r.nodes {
		lines = append(lines, fmt.Sprintf("node %+v", node))
	}
	describe := func(state string, pod *corev1.Pod) {
		need := placement.Requests(&pod.Spec)
		lines = append(lines, fmt.Sprintf("%s %s %dm %dMi class=%q old=%q node=%q nominated=%q %s", state, pod.Name, need.CPU, need.Memory>>20,
			pod.Spec.PriorityClassName, pod.Labels[oldLabel], pod.Spec.NodeName, pod.Status.NominatedNodeName, condition(pod, corev1.PodScheduled).Message))
	}
	for _, pod := range r.pods {
		if !strings.HasPrefix(pod.Name, "probe") {
			describe("pod", pod)
		}
	}
	for _, pod := range r.preempted {
		describe("preempted", pod)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
