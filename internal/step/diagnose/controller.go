package diagnose

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Outages explains each of the controllers that has no working pod.
// If no Deployment is visible, they run elsewhere, or the caller may not see them.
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
	const repair = "run fluxstrap install to restore it from Git"
	d := kube.Named(s.Deployments, name)
	switch {
	case d == nil:
		return cause(name, deploymentGone, finding.ControllerRunning.Failf("%s is not installed: "+
			"its Deployment does not exist", name).Fixf(repair))
	case *d.Spec.Replicas == 0:
		return cause(name, deploymentStopped, finding.ControllerRunning.
			Failf("%s is stopped: its Deployment is scaled to zero", name).Fixf(repair))
	case d.Status.ObservedGeneration < d.Generation:
		return controlPlaneCause(s, name, "kube-controller-manager", "the Deployment")
	}
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return createCause(s, name, c.Message)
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
		// An evicted pod, or one from a node that was shut down, stays beside its replacement.
		ended := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		return i < 0 || ended || pod.DeletionTimestamp != nil || !metav1.IsControlledBy(pod, s.ReplicaSets[i])
	})
}

// controlPlaneCause blames a component only if it is seen not to renew its Lease.
func controlPlaneCause(s State, name, component, object string) []Cause {
	f := finding.ClusterControlPlane.Failf("%s has not acted on %s of %s", component, object, name)
	if s.Stopped(component) {
		return cause(name, controlPlaneStopped, f.With("it is not renewing its Lease").
			Fixf("%s is probably down; check the control plane", component))
	}
	return cause(name, controlPlaneSlow, f.Fixf("check that %s is running; if it is only slow, "+
		"increase --timeout", component))
}

func createCause(s State, name, message string) []Cause {
	r := podForbidden
	// These pass once the objects that were applied with the Deployment have been counted.
	uncounted := says(message, "status unknown for quota", "insufficient quota to match", "serviceaccount")
	// A pod that is being deleted still counts for a quota.
	leaving := slices.ContainsFunc(s.Pods, func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil })
	if uncounted || isServerFault(message) || leaving && says(message, "exceeded quota") {
		r = podDelayed
	}
	return cause(name, r, finding.ControllerCreate.Failf("the cluster refuses to create a pod of %s", name).
		With(message).Fixf("change the quota or policy in this message, or patch the Deployment to comply with it"))
}

func says(message string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}
