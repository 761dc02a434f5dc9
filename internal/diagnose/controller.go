package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
)

// Outages explains each of the controllers that has no working pod.
// With no Deployment in sight they run elsewhere, or the caller may not see them.
func Outages(s State, controllers []string) []Cause {
	var causes []Cause
	for _, name := range controllers {
		if len(s.Deployments) > 0 && kube.IsDown(kube.Named(s.Deployments, name)) {
			causes = append(causes, ControllerCause(s, name)...)
		}
	}
	return causes
}

// ControllerCause follows a Deployment to its newest pods, and returns the first thing wrong on the way.
func ControllerCause(s State, name string) []Cause {
	const repair = "fluxstrap install puts it back as Git describes it"
	d := kube.Named(s.Deployments, name)
	switch {
	case d == nil:
		return cause(name, 2*quietFor, finding.ControllerRunning.Failf("%s is not installed: its Deployment is gone", name).Fixf(repair))
	case *d.Spec.Replicas == 0:
		return cause(name, quietFor, finding.ControllerRunning.Failf("%s is stopped: its Deployment is scaled to zero", name).Fixf(repair))
	case d.Status.ObservedGeneration < d.Generation:
		return cause(name, 2*briefly, finding.ClusterControlPlane.Failf("nothing acts on the Deployment of %s, so it gets no pod", name).
			Fixf("kube-controller-manager is likely down: check the control plane"))
	}
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return createCause(name, c.Message)
		}
	}
	for _, pod := range newestPods(s, d) {
		if causes := podCause(s, name, pod); causes != nil {
			return causes
		}
	}
	return nil
}

func newestPods(s State, d *appsv1.Deployment) []*corev1.Pod {
	const revision = "deployment.kubernetes.io/revision"
	i := slices.IndexFunc(s.ReplicaSets, func(rs *appsv1.ReplicaSet) bool {
		return metav1.IsControlledBy(rs, d) && rs.Annotations[revision] == d.Annotations[revision]
	})
	return slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool {
		return i < 0 || pod.DeletionTimestamp != nil || !metav1.IsControlledBy(pod, s.ReplicaSets[i])
	})
}

func createCause(name, message string) []Cause {
	patience := quietFor
	// These pass once the objects that were applied with the Deployment have been counted.
	if says(message, "status unknown for quota", "insufficient quota to match", "serviceaccount", "failed calling webhook") {
		patience = 2 * briefly
	}
	return cause(name, patience, finding.ControllerCreate.Failf("the cluster refuses to create a pod of %s", name).With(message).
		Fixf("change the quota or policy that is named, or patch the Deployment to meet it"))
}

func podCause(s State, name string, pod *corev1.Pod) []Cause {
	if pod.Spec.NodeName == "" {
		return scheduleCause(s, name, pod)
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := *cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
		exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		switch {
		case c.Ready:
		case says(waiting.Reason, "ImagePull", "ImageName", "ErrImageNeverPull", "ImageInspectError", "RegistryUnavailable", "SignatureValidationFailed"):
			return imageCause(s, name, pod, c.Image, waiting)
		case strings.HasPrefix(waiting.Reason, "CreateContainer"):
			return cause(name, briefly, finding.ControllerCreate.Failf("the node cannot start %s", name).With(waiting.Message).
				Fixf("create what the pod refers to, or remove the patch that refers to it"))
		case exit != nil && (exit.ExitCode != 0 || c.RestartCount > 0):
			if causes := probeCause(s, name, pod); causes != nil {
				return causes
			}
			return crashCause(s, name, pod, c, exit)
		}
	}
	if e := lastEvent(s, pod, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"); e != nil && pod.Status.Phase == corev1.PodPending {
		return cause(name, aWhile, finding.ControllerCreate.Failf("the node cannot set up the pod of %s", name).With(e.Message).
			Fixf("check the node's network plugin and the pod's volumes"))
	}
	return probeCause(s, name, pod)
}

func scheduleCause(s State, name string, pod *corev1.Pod) []Cause {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	if i < 0 {
		return cause(name, 2*briefly, finding.ClusterControlPlane.Failf("no scheduler has looked at the pod of %s", name).
			Fixf("kube-scheduler is likely down: check the control plane"))
	}
	patience := briefly
	leaving := slices.ContainsFunc(s.Pods, func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil })
	if leaving || s.Autoscaled || pod.Status.NominatedNodeName != "" || lastEvent(s, pod, "TriggeredScaleUp", "Nominated") != nil {
		patience = untilTimeout
	}
	return cause(name, patience, finding.ControllerSchedule.Failf("no node takes the pod of %s", name).With(pod.Status.Conditions[i].Message).
		Fixf("free some room, add a node, or run again with --size small or a smaller --profile"))
}

func imageCause(s State, name string, pod *corev1.Pod, image string, waiting corev1.ContainerStateWaiting) []Cause {
	message := waiting.Message
	if e := lastEvent(s, pod, "Failed to pull image"); e != nil { // once it backs off, only an event still has the registry's answer
		message = e.Message
	}
	patience := aWhile
	if waiting.Reason == "InvalidImageName" || says(message, "not found", "manifest unknown", "unauthorized", "denied", "Forbidden") {
		patience = atOnce
	}
	return cause(name, patience, finding.ControllerImage.Failf("%s: the node cannot pull %s (%s)", name, image, waiting.Reason).With(message).
		Fixf("give the nodes a way to the registry, or name a mirror with --registry and --image-pull-secret"))
}

var missingKind = regexp.MustCompile(`no matches for kind \\*"(\w+)\\*" in version \\*"([\w./]+)`)

func crashCause(s State, name string, pod *corev1.Pod, c corev1.ContainerStatus, exit *corev1.ContainerStateTerminated) []Cause {
	patience := aWhile
	if c.RestartCount >= 3 && c.State.Running == nil {
		patience = atOnce
	}
	if exit.Reason == "OOMKilled" {
		return cause(name, patience, finding.ControllerCrash.Failf("%s is killed for exceeding its memory limit (OOMKilled)", name).
			Fixf("raise the limit with a patch in Flux's kustomization.yaml"))
	}
	log := s.Log(pod)
	if match := missingKind.FindStringSubmatch(strings.Join(log, "\n")); match != nil {
		crd := match[1]
		if i := slices.IndexFunc(flux.Kinds(), func(k flux.Kind) bool { return k.Kind == match[1] }); i >= 0 {
			crd = flux.Kinds()[i].CRD()
		}
		return cause(name, min(patience, briefly), finding.CRDPresent.Failf("%s crashes because the CRD %s is missing, or too old to serve %s", name, crd, match[2]).
			Fixf("fluxstrap install puts the CRD back and restarts the pod"))
	}
	crash := finding.ControllerCrash.Failf("%s keeps crashing (exit code %d, %s)", name, exit.ExitCode, finding.Count(int(c.RestartCount), "restart"))
	if len(log) == 0 {
		return cause(name, patience, crash.With("its log is empty").
			Fixf("it likely cannot reach the API server, and is killed while it waits: check NetworkPolicies, the proxy settings and the network plugin"))
	}
	return cause(name, patience, crash.With(log...).Fixf("see the whole log: kubectl -n %s logs --previous %s", pod.Namespace, pod.Name))
}

// probeCause minds only probes that time out. One that is refused is a pod that is still starting.
func probeCause(s State, name string, pod *corev1.Pod) []Cause {
	e := lastEvent(s, pod, "Unhealthy")
	ready := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Ready })
	if e == nil || ready || !says(e.Message, "deadline exceeded", "timeout", "Timeout") {
		return nil
	}
	patience := aWhile
	if e.Count >= 5 {
		patience = atOnce
	}
	return cause(name, patience, finding.ControllerProbe.Failf("the kubelet's probes of %s time out", name).With(fmt.Sprintf("%s (%d times)", e.Message, e.Count)).
		Fixf("a NetworkPolicy likely keeps the kubelet out: allow the nodes' addresses, or run again with --network-policy=false"))
}

// lastEvent returns the pod's newest event that starts with one of the reasons or messages, or nil.
func lastEvent(s State, pod *corev1.Pod, starts ...string) (last *corev1.Event) {
	for _, e := range s.Events {
		matches := slices.ContainsFunc(starts, func(start string) bool { return e.Reason == start || strings.HasPrefix(e.Message, start) })
		if matches && e.InvolvedObject.UID == pod.UID && (last == nil || !e.LastTimestamp.Before(&last.LastTimestamp)) {
			last = e
		}
	}
	return last
}

func says(message string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}
