package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/operator"
)

// LostSettings describes what a running Flux has, and what the planned objects would take from it.
type LostSettings struct {
	// Lockdown is what keeps tenants apart. Others are the remaining settings of the controllers.
	Lockdown, Others []string
}

// lostSettings compares the live objects of a Flux that was installed in another way with the wanted ones.
func lostSettings(live, wanted []*unstructured.Unstructured) (lost LostSettings) {
	planned := kube.AllAs[appsv1.Deployment](wanted, "Deployment")
	for _, before := range kube.AllAs[appsv1.Deployment](live, "Deployment") {
		after := kube.Named(planned, before.Name)
		if after == nil || len(after.Spec.Template.Spec.Containers) == 0 {
			continue
		}
		have, want := before.Spec.Template.Spec, after.Spec.Template.Spec
		for _, argument := range lostArguments(have.Containers[0].Args, want.Containers[0].Args) {
			line := before.Name + " would lose the argument " + argument
			if isLockdown(argument) {
				lost.Lockdown = append(lost.Lockdown, line)
			} else {
				lost.Others = append(lost.Others, line)
			}
		}
		for _, setting := range lostPodSettings(have, want) {
			lost.Others = append(lost.Others, before.Name+" would lose "+setting)
		}
	}
	if hasArgument(live, "--default-service-account") {
		lost.Lockdown = append(lost.Lockdown, gainedAdmin(live, wanted)...)
	}
	return lost
}

// LockdownLostTo describes the restrictions that the live controllers would lose under a FluxInstance.
func LockdownLostTo(instance *operator.Instance, live []*unstructured.Unstructured) []string {
	if instance.Spec.Cluster.Multitenant {
		return nil
	}
	return lostSettings(live, instance.Controllers()).Lockdown
}

func isLockdown(argument string) bool {
	name, _, _ := strings.Cut(argument, "=")
	return slices.Contains([]string{
		"--no-cross-namespace-refs", "--no-remote-bases", "--watch-all-namespaces",
		"--default-service-account", "--default-decryption-service-account", "--default-kubeconfig-service-account",
	}, name)
}

func hasArgument(objects []*unstructured.Unstructured, name string) bool {
	return slices.ContainsFunc(kube.AllAs[appsv1.Deployment](objects, "Deployment"), func(d *appsv1.Deployment) bool {
		return argumentValues(d.Spec.Template.Spec.Containers[0].Args)[name] != ""
	})
}

// lostArguments returns the arguments of have that want lacks, or sets to another value.
// It leaves out those that every installer sets in its own way, and those that only state a default.
func lostArguments(have, want []string) (lost []string) {
	harmless := []string{
		"--events-addr", "--storage-adv-addr", "--storage-path", "--enable-leader-election",
		"--log-level", "--log-encoding", "--log-json",
		"--watch-all-namespaces=true", "--no-cross-namespace-refs=false", "--no-remote-bases=false",
		"--feature-gates=ObjectLevelWorkloadIdentity=false", // the Flux Operator 0.59 always sets this gate
	}
	before, after := argumentValues(have), argumentValues(want)
	for _, name := range slices.Sorted(maps.Keys(before)) {
		argument := name + "=" + before[name]
		if before[name] != after[name] && !slices.Contains(harmless, name) && !slices.Contains(harmless, argument) {
			lost = append(lost, argument)
		}
	}
	return lost
}

// argumentValues reads a command line as a controller does: the last value of a flag counts, and feature gates add up.
func argumentValues(arguments []string) map[string]string {
	values := map[string]string{}
	for i, argument := range arguments {
		name, value, hasValue := strings.Cut(argument, "=")
		switch {
		case !strings.HasPrefix(name, "-"):
			continue
		case hasValue:
		case i+1 < len(arguments) && !strings.HasPrefix(arguments[i+1], "-"):
			value = arguments[i+1]
		default:
			value = "true"
		}
		if name != "--feature-gates" {
			values[name] = value
			continue
		}
		for gate := range strings.SplitSeq(value, ",") {
			feature, enabled, _ := strings.Cut(gate, "=")
			values[name+"="+feature] = enabled
		}
	}
	return values
}

// lostPodSettings covers the fields that Flux's manifests set too, and that an apply therefore replaces.
func lostPodSettings(have, want corev1.PodSpec) (lost []string) {
	for _, label := range slices.Sorted(maps.Keys(have.NodeSelector)) {
		if value := have.NodeSelector[label]; want.NodeSelector != nil && want.NodeSelector[label] != value {
			lost = append(lost, fmt.Sprintf("the node selector %s=%s", label, value))
		}
	}
	for _, toleration := range have.Tolerations {
		covers := func(t corev1.Toleration) bool { return t.Key == toleration.Key }
		if want.Tolerations != nil && !slices.ContainsFunc(want.Tolerations, covers) {
			lost = append(lost, fmt.Sprintf("the toleration of the taint %q", toleration.Key))
		}
	}
	before, after := have.Containers[0].Resources.Limits, want.Containers[0].Resources.Limits
	for _, name := range slices.Sorted(maps.Keys(before)) {
		limit := before[name]
		if next, limited := after[name]; limited && next.Cmp(limit) < 0 {
			lost = append(lost, fmt.Sprintf("its %s limit of %s, and get %s", name, &limit, &next))
		}
	}
	return lost
}

// gainedAdmin finds a Flux whose controllers may only impersonate, and would become cluster administrators.
func gainedAdmin(live, wanted []*unstructured.Unstructured) (lines []string) {
	const kind = "ClusterRoleBinding"
	isAdmin := func(b *rbacv1.ClusterRoleBinding) bool { return b.RoleRef.Name == "cluster-admin" }
	bindings := kube.AllAs[rbacv1.ClusterRoleBinding](live, kind)
	if len(bindings) == 0 || slices.ContainsFunc(bindings, isAdmin) {
		return nil
	}
	for _, binding := range where(kube.AllAs[rbacv1.ClusterRoleBinding](wanted, kind), isAdmin) {
		lines = append(lines, kind+" "+binding.Name+" would give the controllers cluster-admin, which they do not have")
	}
	return lines
}
