package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/process"
)

// pod is the kubelet's part of one bound pod. The state of its first container stands for all.
type pod struct {
	kubelet *kubelet
	object  *corev1.Pod
	// deployment is the name of the pod's Deployment, or its own if it has none.
	deployment string
	stop       context.CancelFunc

	// Only run touches these.
	restarts int32
	lastExit *corev1.ContainerStateTerminated

	// The kubelet's mu guards these.
	interrupt        context.CancelFunc
	process          *process.Process
	ports            ports
	log, previousLog string
	// readySince is zero while the pod is not Ready.
	readySince  time.Time
	terminating bool
}

func newPod(k *kubelet, object *corev1.Pod) *pod {
	p := &pod{kubelet: k, object: object, deployment: object.Name}
	if owner := metav1.GetControllerOf(object); owner != nil {
		p.deployment = strings.TrimSuffix(owner.Name, "-"+object.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	}
	return p
}

// run keeps the pod going until ctx ends, and starts over whenever its script changes.
func (p *pod) run(ctx context.Context) {
	for ctx.Err() == nil {
		turn, interrupt := context.WithCancel(ctx)
		p.kubelet.mu.Lock()
		script, scripted := p.kubelet.scripts[p.deployment]
		p.interrupt = interrupt
		p.kubelet.mu.Unlock()

		switch {
		case scripted:
			p.play(turn, script)
		case p.kubelet.pace != nil:
			p.runPaced(turn)
		case p.program() != "":
			p.supervise(turn)
		default:
			p.report(turn, running(), true)
		}
		<-turn.Done()
		interrupt()
	}
}

// remove finishes a deletion, as a kubelet does once the containers have ended.
func (p *pod) remove(ctx context.Context) {
	options := metav1.NewDeleteOptions(0)
	options.Preconditions = metav1.NewUIDPreconditions(string(p.object.UID))
	persist(ctx, func(ctx context.Context) error {
		return p.kubelet.cluster.Clientset.CoreV1().Pods(p.object.Namespace).Delete(ctx, p.object.Name, *options)
	})
}

func running() corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// crashed reports that the container has exited and waits for its restart.
func (p *pod) crashed(ctx context.Context, reason string, exitCode int, backOff time.Duration) {
	p.lastExit = &corev1.ContainerStateTerminated{
		Reason: reason, ExitCode: int32(exitCode), StartedAt: metav1.Now(), FinishedAt: metav1.Now(),
	}
	p.kubelet.mu.Lock()
	p.previousLog = p.log
	p.kubelet.mu.Unlock()
	container := p.object.Spec.Containers[0].Name
	p.warn(ctx, "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", container, p.object.Name))
	p.report(ctx, waiting("CrashLoopBackOff",
		fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", backOff, container, p.object.Name)), false)
}

// report writes the pod's status.
func (p *pod) report(ctx context.Context, state corev1.ContainerState, ready bool) {
	p.kubelet.mu.Lock()
	p.readySince = time.Time{}
	if ready {
		p.readySince = time.Now()
	}
	p.kubelet.mu.Unlock()
	persist(ctx, func(ctx context.Context) error {
		patch, err := json.Marshal(struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Status   corev1.PodStatus  `json:"status"`
		}{metav1.ObjectMeta{UID: p.object.UID}, p.status(state, ready)})
		if err != nil {
			return err
		}
		pods := p.kubelet.cluster.Clientset.CoreV1().Pods(p.object.Namespace)
		_, err = pods.Patch(ctx, p.object.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
	if ready && p.isNetworkPlugin() {
		persist(ctx, p.connectNode)
	}
}

func (p *pod) status(state corev1.ContainerState, ready bool) corev1.PodStatus {
	readiness := corev1.ConditionFalse
	if ready {
		readiness = corev1.ConditionTrue
	}
	status := corev1.PodStatus{
		Phase:     corev1.PodRunning,
		HostIP:    loopback.IP,
		StartTime: &p.object.CreationTimestamp,
		Conditions: []corev1.PodCondition{
			{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: p.object.CreationTimestamp},
			{Type: corev1.ContainersReady, Status: readiness, LastTransitionTime: metav1.Now()},
			{Type: corev1.PodReady, Status: readiness, LastTransitionTime: metav1.Now()},
		},
	}
	if state.Running == nil && p.lastExit == nil {
		status.Phase = corev1.PodPending
	}
	for _, container := range p.object.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image,
			State: state, Ready: ready, Started: new(state.Running != nil),
			RestartCount: p.restarts, LastTerminationState: corev1.ContainerState{Terminated: p.lastExit},
		})
	}
	return status
}

// warn records a warning event on the pod.
func (p *pod) warn(ctx context.Context, reason, message string) {
	p.kubelet.cluster.recordEvent(ctx, p.object, p.eventSource(), corev1.EventTypeWarning, reason, message)
}

// inform records a normal event on the pod.
func (p *pod) inform(ctx context.Context, reason, message string) {
	p.kubelet.cluster.recordEvent(ctx, p.object, p.eventSource(), corev1.EventTypeNormal, reason, message)
}

func (p *pod) eventSource() corev1.EventSource {
	return corev1.EventSource{Component: "kubelet", Host: p.object.Spec.NodeName}
}

func (c *Cluster) recordEvent(
	ctx context.Context, about *corev1.Pod, source corev1.EventSource, eventType, reason, message string,
) {
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: about.Name + "-", Namespace: about.Namespace},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: about.Namespace, Name: about.Name, UID: about.UID,
		},
		Type: eventType, Reason: reason, Message: message, Source: source,
		FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	}
	_ = c.Client.Create(ctx, event) // Events are best effort on a real cluster too.
}

// persist repeats a write about a pod until it succeeds, the pod is gone or replaced, or ctx ends.
func persist(ctx context.Context, write func(context.Context) error) {
	_ = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := write(ctx)
		return err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err), nil
	})
}
