package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

// platformChecks prove that a preset was in effect during an install, and that fluxstrap suited Flux to it.
var platformChecks = map[cluster.Platform]func(w *world, took time.Duration){
	cluster.Autopilot:     expectAutopilot,
	cluster.Fargate:       expectFargate,
	cluster.OpenShift:     expectOpenShift,
	cluster.K3s:           expectK3s,
	cluster.ScaleFromZero: expectScaleFromZero,
}

func TestInstallOnEachPlatform(t *testing.T) {
	t.Parallel()
	quick := []cluster.Platform{cluster.Autopilot, cluster.OpenShift}
	for _, platform := range scaled(quick, cluster.Platforms()) {
		t.Run(string(platform), func(t *testing.T) {
			t.Parallel()
			w := startWorld(t, cluster.Options{Platform: platform})
			start := time.Now()
			w.install("--profile", "minimal").probed("commit")
			w.expect(w.get(workload("app")) != nil, "the workload to be applied")
			platformChecks[platform](w, time.Since(start))
			w.tidy()

			w.install("--profile", "minimal").unchanged()
			w.run("install", "--dry-run", "--exit-code").ok().wroteNothing()
		})
	}
}

func expectAutopilot(w *world, _ time.Duration) {
	requests := w.container("source-controller").Resources.Requests
	w.expect(!requests.StorageEphemeral().IsZero(), "Autopilot to add a request for storage: %v", requests)
	memory := w.container("kustomize-controller").Resources.Requests[corev1.ResourceMemory]
	w.expect(memory.String() == "103Mi", "Autopilot to raise 64Mi to 103Mi, but saw %s", &memory)
	w.exec(w.command(shared.Tools.Kubectl, "create", "configmap", "mine", "--namespace", "kube-system"), nil).
		exits(1).says(`the namespace "kube-system" is managed`)
}

func expectFargate(w *world, _ time.Duration) {
	pods := w.pods(fluxNS)
	w.expect(len(pods) == 2 && pods[0].Spec.NodeName != pods[1].Spec.NodeName, "two pods, each on its own node")
	for _, pod := range pods {
		w.expect(pod.Spec.SchedulerName == "fargate-scheduler", "Fargate's scheduler for %s", pod.Name)
		resources := pod.Spec.Containers[0].Resources
		w.expect(resources.Requests.Cpu().Equal(*resources.Limits.Cpu()), "requests that equal the limits")
	}
}

func expectOpenShift(w *world, _ time.Duration) {
	leases := w.leaseNames()
	w.expect(slices.Contains(leases, "openshift-kube-scheduler/kube-scheduler") &&
		slices.Contains(leases, "kube-system/kube-scheduler"), "both Leases of the scheduler among %v", leases)
	user := w.container("source-controller").SecurityContext.RunAsUser
	w.expect(user != nil && *user == 65534, "the pods to be patched for OpenShift")
}

func expectK3s(w *world, took time.Duration) {
	for _, name := range w.leaseNames() {
		w.expect(!strings.HasPrefix(name, "kube-system/kube-"), "no Lease of the control plane, but saw %s", name)
	}
	w.exec(w.command(shared.Tools.Kubectl, "get", "--raw", "/version"), nil).ok().says("+k3s1")
	w.expect(took > 15*time.Second, "the install to wait for DNS, but it took %s", took)
}

func expectScaleFromZero(w *world, _ time.Duration) {
	w.expect(len(w.eventsWithReason("TriggeredScaleUp")) == 1, "a pod of Flux to cause one scale-up")
	for _, pod := range w.pods(fluxNS) {
		w.expect(pod.Spec.NodeName == "workers-1", "%s to run on the new node", pod.Name)
	}
}

// leaseNames returns each Lease as NAMESPACE/NAME.
func (w *world) leaseNames() []string {
	w.Helper()
	var leases coordinationv1.LeaseList
	w.check(w.cluster.Client.List(w.Context(), &leases))
	var names []string
	for _, lease := range leases.Items {
		names = append(names, lease.Namespace+"/"+lease.Name)
	}
	return names
}
