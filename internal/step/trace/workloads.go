package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// addWorkloads leaves out Flux's own controllers, which have a diagnosis of their own.
func (g *graph) addWorkloads() {
	deploymentOf, refusals := map[scan.Ref]scan.Ref{}, map[scan.Ref]string{}
	for _, rs := range g.ReplicaSets {
		// The Deployment's condition keeps the first refusal, and the events have the present one.
		lacksPods := rs.Status.Replicas < *cmp.Or(rs.Spec.Replicas, new(int32(1)))
		refusals[controllerOf(rs)] = cmp.Or(g.refusalIf(rs, lacksPods), refusals[controllerOf(rs)])
		deploymentOf[refTo(appsv1.GroupName, "ReplicaSet", rs)] = controllerOf(rs)
	}
	for _, pod := range g.Pods {
		if owner := controllerOf(pod); owner == (scan.Ref{}) {
			g.add("", "Pod", pod, g.podCause(pod))
		} else {
			owner = cmp.Or(deploymentOf[owner], owner)
			g.pods[owner] = append(g.pods[owner], pod)
		}
	}
	for _, d := range g.Deployments {
		if d.Labels[manifestgen.PartOfLabelKey] == manifestgen.PartOfLabelValue && flux.ControllerOf(d.Name) != "" {
			continue
		}
		var refusal string
		for _, c := range d.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				refusal = cmp.Or(refusals[refTo(appsv1.GroupName, "Deployment", d)], c.Message)
			}
		}
		g.addWorkload(appsv1.GroupName, "Deployment", d, refusal)
	}
	for _, s := range g.StatefulSets {
		g.addWorkload(appsv1.GroupName, "StatefulSet", s,
			g.refusalIf(s, s.Status.Replicas < *cmp.Or(s.Spec.Replicas, new(int32(1)))))
	}
	for _, d := range g.DaemonSets {
		lacksPods := d.Status.CurrentNumberScheduled < d.Status.DesiredNumberScheduled
		g.addWorkload(appsv1.GroupName, "DaemonSet", d, g.refusalIf(d, lacksPods))
	}
	g.addJobs()
	for _, claim := range g.Claims {
		if n := g.add("", "PersistentVolumeClaim", claim, nil); !g.isMounted(claim) {
			n.blame(g.claimCause(claim))
		}
	}
}

// addWorkload blames a workload for the first of its pods that is broken, or else for the pod that is refused.
func (g *graph) addWorkload(group, kind string, o metav1.Object, refusal string) *Node {
	n := g.add(group, kind, o, refusedPod(refusal))
	for _, pod := range g.pods[n.Ref] {
		// An evicted pod stays beside its replacement.
		isReplaced := pod.Status.Phase == corev1.PodFailed && kind != "Job"
		if n.Cause == nil && !isReplaced {
			n.blame(g.podCause(pod))
		}
	}
	return n
}

func (g *graph) refusalIf(o metav1.Object, lacksPods bool) string {
	if e := g.lastWarning(o, "FailedCreate"); e != nil && lacksPods {
		return e.Message
	}
	return ""
}

// addJobs leaves out the Jobs that have succeeded, and those of a CronJob that has made a newer one.
func (g *graph) addJobs() {
	newest := map[scan.Ref]*batchv1.Job{}
	for _, job := range g.Jobs {
		if other := newest[controllerOf(job)]; other == nil || other.CreationTimestamp.Before(&job.CreationTimestamp) {
			newest[controllerOf(job)] = job
		}
	}
	for _, job := range g.Jobs {
		if owner := controllerOf(job); job.Status.CompletionTime != nil || owner.Kind == "CronJob" && newest[owner] != job {
			continue
		}
		n := g.addWorkload(batchv1.GroupName, "Job", job, g.refusalIf(job, job.Status.Active == 0))
		for _, c := range job.Status.Conditions {
			if c.Status != corev1.ConditionTrue || c.Type != batchv1.JobFailed {
				continue
			}
			cause := &Cause{Summary: "has failed", Details: []string{c.Message}, Prospect: Final}
			if hook := job.Annotations["helm.sh/hook"]; hook != "" {
				cause.Summary = "has failed, as the " + hook + " hook of its chart"
			}
			cause.Fix = fmt.Sprintf("read its log: kubectl -n %s logs job/%s", job.Namespace, job.Name)
			if n.Cause != nil {
				cause.Details = append(cause.Details, n.Cause.Details...)
			}
			n.blame(cause)
		}
	}
}

func refusedPod(message string) *Cause {
	cause := &Cause{Summary: "cannot create its pods", Details: []string{message}, Prospect: Lasts}
	switch {
	case message == "":
		return nil
	case strings.Contains(message, " quota"):
		cause.Summary, cause.Word = "cannot create its pods, because of a ResourceQuota", "resources:"
		cause.Fix = "set or lower its requests and limits, or raise the quota"
	case strings.Contains(message, "looking up service account"):
		cause.Summary, cause.Word = "cannot create its pods, because its ServiceAccount does not exist", "serviceAccountName:"
		cause.Fix = "add the ServiceAccount, or correct its name"
	case strings.Contains(message, "failed calling webhook"):
		cause.Summary, cause.Prospect = "cannot create its pods, because an admission webhook does not answer", MayPass
		cause.Fix = "repair the webhook that this message names"
	default:
		cause.Summary = "cannot create its pods, because a policy of the cluster refuses them"
		cause.Fix = "change the pods so that the policy in this message accepts them"
	}
	return cause
}

// claimCause is nil for a claim that is bound, or that waits for its first pod.
func (g *graph) claimCause(claim *corev1.PersistentVolumeClaim) *Cause {
	e := g.lastWarning(claim, "ProvisioningFailed", "FailedBinding", "VolumeMismatch")
	if claim.Status.Phase != corev1.ClaimPending || e == nil {
		return nil
	}
	return &Cause{
		Summary: "does not bind", Details: []string{e.Message}, Word: *cmp.Or(claim.Spec.StorageClassName, new("")),
		Fix: "check the claim's StorageClass, and that its provisioner runs",
	}
}

// isMounted reports whether a pod waits for a claim. The pod's workload then has the cause.
func (g *graph) isMounted(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimPending &&
		slices.ContainsFunc(g.Pods, func(pod *corev1.Pod) bool { return mounts(pod, claim) })
}

func mounts(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	return pod.Namespace == claim.Namespace && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
	})
}

// lastWarning returns the newest warning that has one of the reasons, or whose message starts with one.
func (g *graph) lastWarning(o metav1.Object, starts ...string) *corev1.Event {
	for _, e := range slices.Backward(g.events[o.GetUID()]) {
		if slices.ContainsFunc(starts,
			func(start string) bool { return e.Reason == start || strings.HasPrefix(e.Message, start) }) {
			return e
		}
	}
	return nil
}
