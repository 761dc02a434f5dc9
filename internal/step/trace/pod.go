package trace

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// podCause returns the first thing that keeps a pod from being ready. It is nil for a pod that is only starting.
func (g *graph) podCause(pod *corev1.Pod) *Cause {
	var cause *Cause
	switch {
	case pod.DeletionTimestamp != nil, pod.Status.Phase == corev1.PodSucceeded:
	case pod.Spec.NodeName == "":
		cause = g.scheduleCause(pod)
	default:
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if cause == nil && !c.Ready {
				cause = g.containerCause(pod, c)
			}
		}
	}
	if cause != nil {
		cause.Details = append([]string{"pod " + pod.Name}, cause.Details...)
	}
	return cause
}

func (g *graph) scheduleCause(pod *corev1.Pod) *Cause {
	for _, claim := range g.Claims {
		if cause := g.claimCause(claim); cause != nil && mounts(pod, claim) {
			cause.Summary = "waits for PersistentVolumeClaim " + claim.Name + ", which does not bind"
			return cause
		}
	}
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Reason == corev1.PodReasonUnschedulable
	})
	if i < 0 {
		return nil
	}
	message := pod.Status.Conditions[i].Message
	cause := &Cause{Summary: "fits on no node", Details: []string{message}}
	switch {
	case missingObject.MatchString(message):
		return missing(message)
	case strings.Contains(message, "PersistentVolumeClaim"):
		cause.Summary, cause.Word = "waits for a PersistentVolumeClaim that does not bind", "claimName:"
		cause.Fix = "check the claim's StorageClass, and that its provisioner runs"
	case strings.Contains(message, "Insufficient"), strings.Contains(message, "Too many pods"):
		cause.Summary, cause.Word, cause.Fix = "has no room on any node", "requests:", "lower its requests, or add a node"
	default:
		cause.Word, cause.Fix = "nodeSelector:", "correct its node selector, affinity or tolerations"
	}
	return cause
}

func (g *graph) containerCause(pod *corev1.Pod, c corev1.ContainerStatus) *Cause {
	waiting := *cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
	exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	mount, probe := g.lastWarning(pod, "FailedMount", "FailedAttachVolume"), g.lastWarning(pod, "Unhealthy")
	if slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), hasStarted) {
		mount = nil // the kubelet starts no container before it has every volume
	}
	switch {
	case strings.Contains(waiting.Reason, "Image"):
		return g.imageCause(pod, c, waiting)
	case missingObject.MatchString(waiting.Message):
		return missing(waiting.Message)
	case strings.HasPrefix(waiting.Reason, "CreateContainer"):
		return &Cause{
			Summary: "cannot start container " + c.Name, Details: []string{waiting.Message}, Prospect: Lasts,
			Fix: "correct what this message names",
		}
	case exit != nil && c.State.Running == nil && (exit.ExitCode != 0 || waiting.Reason == "CrashLoopBackOff"):
		return g.crashCause(pod, c, exit)
	case mount != nil && pod.Status.Phase == corev1.PodPending && missingObject.MatchString(mount.Message):
		return missing(mount.Message)
	case mount != nil && pod.Status.Phase == corev1.PodPending:
		return &Cause{
			Summary: "cannot mount a volume", Details: []string{mount.Message}, Word: "volumes:",
			Fix: "check that volume and its driver",
		}
	case probe != nil && c.State.Running != nil && g.hasHadTime(pod, c):
		return &Cause{
			Summary: "runs, but container " + c.Name + " fails its probe", Details: []string{probe.Message}, Word: "Probe:",
			Fix: fmt.Sprintf("check the probe's port and path, and the log: kubectl -n %s logs %s -c %s", pod.Namespace,
				pod.Name, c.Name),
		}
	}
	return nil
}

func hasStarted(c corev1.ContainerStatus) bool {
	return c.State.Running != nil || c.State.Terminated != nil
}

// hasHadTime is false while a container may still be starting. Six failed probes take a minute by default.
func (g *graph) hasHadTime(pod *corev1.Pod, c corev1.ContainerStatus) bool {
	var failures int32
	for _, e := range g.events[pod.UID] {
		if e.Reason == "Unhealthy" && !strings.HasPrefix(e.Message, "Startup") {
			failures += max(1, e.Count)
		}
	}
	return c.RestartCount > 0 || failures >= 6
}

func (g *graph) imageCause(pod *corev1.Pod, c corev1.ContainerStatus, waiting corev1.ContainerStateWaiting) *Cause {
	message := waiting.Message
	if failure := g.lastWarning(pod, "Failed to pull image"); failure != nil { // after a back-off, only this has the answer
		message = failure.Message
	}
	cause := &Cause{
		Summary: "cannot pull the image " + c.Image, Details: []string{waiting.Reason + ": " + message},
		Word: c.Image[strings.LastIndex(c.Image, ":")+1:], Fix: "check that the nodes can reach the registry",
	}
	switch lower := strings.ToLower(message); {
	case waiting.Reason == "InvalidImageName", waiting.Reason == "ErrImageNeverPull":
		cause.Prospect, cause.Fix = Final, "correct the image's name or its pull policy"
	case strings.Contains(lower, "not found"), strings.Contains(lower, "manifest unknown"):
		cause.Prospect, cause.Fix = Lasts, "correct the image's name or tag"
	case strings.Contains(lower, "unauthorized"), strings.Contains(lower, "denied"), strings.Contains(lower, "forbidden"):
		cause.Fix = "check the image's name, and the pod's imagePullSecrets"
	}
	return cause
}

func (g *graph) crashCause(pod *corev1.Pod, c corev1.ContainerStatus, exit *corev1.ContainerStateTerminated) *Cause {
	if exit.Reason == "OOMKilled" {
		return &Cause{
			Summary: "is killed because container " + c.Name + " exceeds its memory limit", Word: "limits:",
			Fix: "raise the limit", Prospect: Lasts,
		}
	}
	return &Cause{
		Summary: fmt.Sprintf("crashes: container %s exits with code %d", c.Name, exit.ExitCode), Details: g.Log(pod, c),
		Fix: fmt.Sprintf("see the whole log: kubectl -n %s logs --previous %s -c %s", pod.Namespace, pod.Name, c.Name),
	}
}

// missingObject matches what the kubelet and the scheduler say about a reference that leads nowhere.
var missingObject = regexp.MustCompile(
	`(secret|configmap|persistentvolumeclaim) "([^"]+)" not found|couldn't find key (\S+) in (Secret|ConfigMap) (\S+)`)

func missing(message string) *Cause {
	match := missingObject.FindStringSubmatch(message)
	if key := match[3]; key != "" {
		return &Cause{
			Summary: fmt.Sprintf("needs the key %s, which %s %s lacks", key, match[4], match[5]), Word: key,
			Fix: "add that key, or correct its name",
		}
	}
	kind := map[string]string{
		"secret": "Secret", "configmap": "ConfigMap", "persistentvolumeclaim": "PersistentVolumeClaim",
	}[match[1]]
	return &Cause{
		Summary: fmt.Sprintf("needs %s %s, which does not exist", kind, match[2]), Word: match[2],
		Fix: "add that " + kind + " to its namespace, or correct the name",
	}
}
