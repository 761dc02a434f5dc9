package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// podCause returns the first thing that keeps a pod of the named controller from being ready.
func podCause(s State, name string, pod *corev1.Pod) []Cause {
	if pod.Spec.NodeName == "" {
		return scheduleCause(s, name, pod)
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := *cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
		exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		switch {
		case c.Ready:
		case says(waiting.Reason, "Image", "RegistryUnavailable", "SignatureValidationFailed"):
			return imageCause(s, name, pod, c.Image, waiting)
		case strings.HasPrefix(waiting.Reason, "CreateContainer"):
			return cause(name, podDelayed, finding.ControllerCreate.Failf("the node cannot start %s", name).
				With(waiting.Message).Fixf("create what the pod refers to, or remove the patch that refers to it"))
		case exit != nil && (exit.ExitCode != 0 || c.RestartCount > 0):
			if causes := probeCause(s, name, pod); causes != nil {
				return causes
			}
			return crashCause(s, name, pod, c, exit)
		}
	}
	// The kubelet pulls images only once the pod has its volumes and its network.
	failure := lastEvent(s, pod, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
	setUp := conditionOf(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionTrue ||
		lastEvent(s, pod, "Pulling", "Pulled") != nil
	if failure != nil && !setUp && pod.Status.Phase == corev1.PodPending {
		return cause(name, podDelayed, finding.ControllerCreate.Failf("the node cannot set up the pod of %s", name).
			With(failure.Message).Fixf("check the node's network plugin and the pod's volumes"))
	}
	return probeCause(s, name, pod)
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func scheduleCause(s State, name string, pod *corev1.Pod) []Cause {
	scheduled := conditionOf(pod, corev1.PodScheduled)
	noNodeYet := finding.ControllerSchedule.Failf("the pod of %s cannot be scheduled on any node", name)
	claim := claimOf(pod)
	switch scheduler := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName); {
	// The scheduler writes no condition while it waits for a volume that is provisioned on first use.
	case claim != "" && (scheduled.Type == "" || says(scheduled.Message, "PersistentVolumeClaim")):
		f := finding.ControllerSchedule.Failf("the pod of %s waits for PersistentVolumeClaim %s", name, claim)
		for _, e := range s.Events {
			if e.InvolvedObject.Kind == "PersistentVolumeClaim" && e.InvolvedObject.Name == claim {
				f = f.With(e.Message)
			}
		}
		return cause(name, noNode, f.Fixf("check the claim's StorageClass, and that its provisioner runs"))
	case scheduled.Type != "":
		return cause(name, noNode, noNodeYet.With(scheduled.Message).
			Fixf("free some CPU or memory, add a node, or run again with --size small or a smaller --profile"))
	case scheduler != corev1.DefaultSchedulerName: // Fargate's binds a pod only when its machine has started
		return cause(name, noNode, finding.ControllerSchedule.Failf("the pod of %s waits for %s", name, scheduler).
			Fixf("check that this scheduler is running; if it is only slow, increase --timeout"))
	}
	return controlPlaneCause(s, name, "kube-scheduler", "the pod")
}

func claimOf(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			return volume.PersistentVolumeClaim.ClaimName
		}
	}
	return ""
}

func imageCause(s State, name string, pod *corev1.Pod, image string, waiting corev1.ContainerStateWaiting) []Cause {
	message := waiting.Message
	// Once the kubelet backs off, only an event still has the registry's answer.
	if failure := lastEvent(s, pod, "Failed to pull image"); failure != nil {
		// The status shows the failure also while the next pull runs.
		if pull := lastEvent(s, pod, "Pulling"); pull != nil && failure.LastTimestamp.Before(&pull.LastTimestamp) {
			return nil
		}
		message = failure.Message
	}
	r := pullFailed
	switch {
	case says(waiting.Reason, "InvalidImageName", "ErrImageNeverPull"):
		r = imageInvalid
	case says(message, "not found", "manifest unknown"):
		r = imageMissing
	case says(message, "unauthorized", "Unauthorized", "denied", "Forbidden"):
		r = imageDenied
	}
	f := finding.ControllerImage.Failf("%s: the node cannot pull %s (%s)", name, image, waiting.Reason).With(message)
	return cause(name, r,
		f.Fixf("check that the nodes can reach the registry, or use a mirror with --registry and "+
			"--image-pull-secret"))
}

var missingKind = regexp.MustCompile(`no matches for kind \\*"(\w+)\\*" in version \\*"([\w./]+)`)

func crashCause(
	s State, name string, pod *corev1.Pod, c corev1.ContainerStatus, exit *corev1.ContainerStateTerminated,
) []Cause {
	log := s.Log(pod, c)
	text := strings.Join(log, "\n")
	running := c.State.Running != nil
	r := crashed
	// A controller exits when it cannot reach the API server, which is normal until the cluster's network is up.
	if c.RestartCount >= 3 && c.State.Waiting != nil && !isServerFault(text) {
		r = crashLoop
	}
	if exit.Reason == "OOMKilled" {
		return cause(name, r, finding.ControllerCrash.
			Failf("%s is killed for exceeding its memory limit (OOMKilled)", name).
			Fixf("raise the limit with a patch in Flux's kustomization.yaml"))
	}
	if match := missingKind.FindStringSubmatch(text); match != nil {
		crd := match[1]
		if i := slices.IndexFunc(flux.Kinds(), func(k flux.Kind) bool { return k.Kind == match[1] }); i >= 0 {
			crd = flux.Kinds()[i].CRD()
		}
		if r == crashed && !running {
			r = crdMissing
		}
		return cause(name, r, finding.CRDPresent.
			Failf("%s crashes because the CRD %s is missing, or too old to serve %s", name, crd, match[2]).
			Fixf("run fluxstrap install to restore the CRD and restart the pod"))
	}
	history := fmt.Sprintf("exit code %d, %s", exit.ExitCode, finding.Count(int(c.RestartCount), "restart"))
	crash := finding.ControllerCrash.Failf("%s keeps crashing (%s)", name, history)
	// After an unclean exit, source-controller is ready only when its old leader Lease has expired, in about a minute.
	if running {
		r = restarted
		crash = finding.ControllerCrash.Failf("%s has restarted, and is not ready yet (%s)", name, history)
	}
	if len(log) == 0 {
		return cause(name, r, crash.With("its log is empty").
			Fixf("it probably cannot reach the API server, and is killed while it waits; check NetworkPolicies, "+
				"the proxy settings and the network plugin"))
	}
	return cause(name, r, crash.With(log...).
		Fixf("see the whole log: kubectl -n %s logs --previous %s -c %s", pod.Namespace, pod.Name, c.Name))
}

// probeCause reports only probes that time out. One that is refused is a pod that is still starting.
func probeCause(s State, name string, pod *corev1.Pod) []Cause {
	e := lastEvent(s, pod, "Unhealthy")
	unready := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
	if e == nil || !unready || !says(e.Message, "deadline exceeded", "timeout", "Timeout") {
		return nil
	}
	return cause(name, probesTimeOut, finding.ControllerProbe.Failf("the kubelet's probes of %s time out", name).
		With(fmt.Sprintf("%s (%d times)", e.Message, e.Count)).
		Fixf("a NetworkPolicy probably blocks the kubelet; allow the nodes' IP addresses, "+
			"or run again with --network-policy=false"))
}

// lastEvent returns the pod's newest event that starts with one of the reasons or messages, or nil.
func lastEvent(s State, pod *corev1.Pod, starts ...string) (last *corev1.Event) {
	for _, e := range s.Events {
		matches := slices.ContainsFunc(starts, func(start string) bool {
			return e.Reason == start || strings.HasPrefix(e.Message, start)
		})
		newer := last == nil || !e.LastTimestamp.Before(&last.LastTimestamp)
		if matches && e.InvolvedObject.UID == pod.UID && newer {
			last = e
		}
	}
	return last
}
