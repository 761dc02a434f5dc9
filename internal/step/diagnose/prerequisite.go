package diagnose

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
)

// Startup is work that ends when some pods are ready, before there is a Flux to watch.
type Startup struct {
	// Subject names what starts, as in "Helm release kube-system/cilium".
	Subject string
	// Objects may have pods. Those with no namespace are in Namespace.
	Objects   []*unstructured.Unstructured
	Namespace string
	// Change says where the user changes the pods.
	Change string
	// OfInstance says that the FluxInstance in Namespace makes the objects, and may report a fault itself.
	OfInstance bool
	// Do does the work, and waits until it is done or its context ends.
	Do func(context.Context) error
}

// Await runs the work, and watches its pods meanwhile. It stops the work once it finds a cause that will not pass.
func (s Startup) Await(ctx context.Context, c clients.Set) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &Watcher{
		kube: c.Kube, timeout: c.Timeout, progress: c.Progress, changed: cluster.NewSignal(),
		root: &kustomizev1.Kustomization{}, state: func() (State, error) { return State{}, nil },
	}
	look := s.watch(ctx, w)

	var workErr error
	done := make(chan struct{})
	go func() {
		workErr = s.Do(ctx)
		close(done)
		select {
		case w.changed <- struct{}{}:
		default: // a wake-up is pending already
		}
	}()
	err := w.Wait(ctx, Hop{Name: "become ready", Actor: s.Subject, Check: func(State) Status {
		select {
		case <-done:
			return Status{Done: true}
		default:
			return look()
		}
	}})
	cancel()
	<-done
	if failure, named := errors.AsType[*finding.NotSyncing](err); named {
		failure.Cause = s.withFix(failure.Cause)
	}
	if err != nil || workErr == nil {
		return err
	}
	return &finding.NotSyncing{Cause: finding.PrerequisiteRunning.Failf("%s failed", s.Subject).With(workErr.Error()).
		Fixf("correct that in %s, then run again", s.Change)}
}

// withFix replaces the advice that is about Flux's own pods.
func (s Startup) withFix(f finding.Finding) finding.Finding {
	switch {
	case f.ID == finding.SyncTimeout:
		f = f.Fixf("look at the pods in namespace %s; if they are only slow, raise --timeout", s.Namespace)
	case f.ID == finding.ControllerImage:
		f = f.Fixf("give the nodes access to the registry, or change the image in %s", s.Change)
	case f.ID == finding.ControllerSchedule:
		f = f.Fixf("add a node, list the network plugin first, or change the requests or tolerations in %s", s.Change)
	case f.ID == finding.ControllerProbe, strings.Contains(f.Summary, "OOMKilled"):
		f = f.Fixf("change the pod in %s", s.Change)
	}
	if strings.HasPrefix(string(f.ID), "controller.") && !s.OfInstance {
		f.ID = finding.PrerequisiteRunning
	}
	return f
}

// watch returns a function that says how the objects stand.
func (s Startup) watch(ctx context.Context, w *Watcher) func() Status {
	states := map[string]func() State{}
	var workloads []*unstructured.Unstructured
	for _, o := range s.Objects {
		if slices.Contains([]string{"DaemonSet", "Deployment", "StatefulSet", "Job", "Pod"}, o.GetKind()) {
			workloads = append(workloads, o)
			if namespace := cmp.Or(o.GetNamespace(), s.Namespace); states[namespace] == nil {
				states[namespace] = w.watchPods(ctx, namespace)
			}
		}
	}
	var instances *cluster.Mirror[operator.Instance]
	if s.OfInstance {
		resource := cluster.Resource(operator.Group, "fluxinstances")
		instances = Mirror[operator.Instance](ctx, w, cluster.Selection{Resource: resource, Namespace: s.Namespace})
	}
	return func() (status Status) {
		var unready []string
		for _, o := range workloads {
			state := states[cmp.Or(o.GetNamespace(), s.Namespace)]()
			status.Causes = append(status.Causes, workloadCause(state, o)...)
			if pods := podsOf(state, o); len(pods) == 0 || slices.ContainsFunc(pods, isStarting) {
				unready = append(unready, o.GetKind()+" "+o.GetName())
			}
		}
		status.Seen = "its pods are ready, and another of its objects is not"
		if unready != nil {
			status.Seen = "not ready: " + strings.Join(unready, ", ")
		}
		if instances != nil {
			live, _ := instances.Items() // the work reports what cannot be read
			status.Causes = append(status.Causes, InstanceCause(kube.Named(live, operator.InstanceName), s.Change)...)
		}
		return status
	}
}

func (w *Watcher) watchPods(ctx context.Context, namespace string) func() State {
	in := func(group, resource string) cluster.Selection {
		return cluster.Selection{Resource: cluster.Resource(group, resource), Namespace: namespace}
	}
	deployments := Mirror[appsv1.Deployment](ctx, w, in("apps", "deployments"))
	replicaSets := Mirror[appsv1.ReplicaSet](ctx, w, in("apps", "replicasets"))
	pods := Mirror[corev1.Pod](ctx, w, in("", "pods"))
	events := Mirror[corev1.Event](ctx, w, in("", "events"))
	s := State{Log: w.crashLogs(ctx), Stopped: w.stoppedComponents(ctx)}
	return func() State { // what cannot be read only makes the diagnosis less exact
		s.Deployments, _ = deployments.Items()
		s.ReplicaSets, _ = replicaSets.Items()
		s.Pods, _ = pods.Items()
		s.Events, _ = events.Items()
		return s
	}
}

// workloadCause finds none for a workload that does not exist yet: a hook, or an earlier object, may come first.
func workloadCause(s State, o *unstructured.Unstructured) []Cause {
	name := o.GetName()
	if d := kube.Named(s.Deployments, name); o.GetKind() == "Deployment" {
		if d == nil || *d.Spec.Replicas == 0 {
			return nil
		}
		return ControllerCause(s, name)
	}
	pods := podsOf(s, o)
	for _, pod := range pods {
		// The pod of a Job may fail and be replaced. Helm reports a Job that has no tries left.
		if causes := podCause(s, name, pod); causes != nil && pod.Status.Phase != corev1.PodFailed {
			return causes
		}
	}
	for _, e := range s.Events {
		// An event stays after its cause is gone, so it cannot end the wait.
		if about := e.InvolvedObject; len(pods) == 0 && e.Reason == "FailedCreate" && about.Kind == o.GetKind() &&
			about.Name == name {
			return cause(name, podDelayed, createCause(s, name, e.Message)[0].Finding)
		}
	}
	return nil
}

func podsOf(s State, o *unstructured.Unstructured) []*corev1.Pod {
	if d := kube.Named(s.Deployments, o.GetName()); d != nil && o.GetKind() == "Deployment" {
		return newestPods(s, d)
	}
	return slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool {
		owner := cmp.Or(metav1.GetControllerOf(pod), &metav1.OwnerReference{Kind: "Pod", Name: pod.Name})
		return owner.Kind != o.GetKind() || owner.Name != o.GetName() || pod.DeletionTimestamp != nil
	})
}

func isStarting(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && conditionOf(pod, corev1.PodReady).Status != corev1.ConditionTrue
}

// InstanceCause returns the fault that the operator reports for a FluxInstance, which may be nil.
func InstanceCause(instance *operator.Instance, change string) []Cause {
	if instance == nil {
		return nil
	}
	ready := apimeta.FindStatusCondition(instance.Status.Conditions, meta.ReadyCondition)
	if ready == nil || ready.Status != metav1.ConditionFalse || ready.ObservedGeneration != instance.Generation {
		return nil
	}
	r := applyDelayed
	if apimeta.IsStatusConditionTrue(instance.Status.Conditions, meta.StalledCondition) {
		r = applyInvalid
	}
	return cause(operator.Kind, r, finding.OperatorInstance.
		Failf("the Flux Operator cannot install Flux (%s)", ready.Reason).
		With(ready.Message).Fixf("correct that in %s, then run again", change))
}
