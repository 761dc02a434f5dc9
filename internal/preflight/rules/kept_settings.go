package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// KeptSettings refuses to replace a running Flux with one that lacks its lockdown or its other settings.
func (Catalog) KeptSettings() Rule {
	return Rule{IDs: []finding.ID{finding.FluxTakeover}, For: Install, Needs: Cluster, Run: keptSettings}
}

func keptSettings(p *Pass) finding.List {
	live, wanted := plan.LiveFlux(p.State, p.Plan), p.Plan.Wanted()
	switch o := p.Plan.Operator; {
	case p.Plan.Installs() && o != nil && o.Handover != nil:
		return lostInHandover(o)
	case !p.Plan.Installs(), o != nil && o.Live != nil:
		return nil
	case o != nil:
		return handedOverLockdown(p)
	case p.Plan.Takeover.Tool != "":
		lost := lostSettings(live, wanted)
		lost.others = append(lost.others, lostPatches(p.Plan.Takeover.Instance, p.Plan.Setup.Patches, wanted)...)
		return lost.findings()
	case p.Plan.Installed.Objects == nil || p.Plan.Moves: // the run writes files for a Flux that runs already
		return settings{lockdown: lostSettings(live, wanted).lockdown}.findings()
	}
	return nil
}

// settings describes what a running Flux has, and what the planned objects would take from it.
type settings struct {
	// lockdown is what keeps tenants apart. others are the remaining settings of the controllers.
	lockdown, others []string
}

func (lost settings) findings() (findings finding.List) {
	const orDrop = "; to drop them on purpose, add --allow %s"
	if lost.lockdown != nil {
		findings = append(findings, finding.FluxTakeover.
			Failf("the running Flux has restrictions for tenants, and this run would remove them").
			With(lost.lockdown...).
			Fixf("set `lockdown: true` in the config, and add what remains under `controllers` or `patches`"+orDrop,
				finding.FluxTakeover))
	}
	if lost.others != nil {
		findings = append(findings, finding.FluxTakeover.
			Failf("the running Flux has settings that this run would remove").
			With(lost.others...).
			Fixf("add them to the config: patches under `patches`, arguments and limits under `controllers`, "+
				"and node settings under `nodes`"+orDrop, finding.FluxTakeover))
	}
	return findings
}

// lostInHandover refuses while the settings still apply. Once the operator has replaced them, it only warns.
func lostInHandover(o *desire.Operator) finding.List {
	if o.Handover.Lost == nil {
		return nil
	}
	f := finding.FluxTakeover.Failf("Flux's files have settings that the FluxInstance in %s lacks", o.File).
		With(finding.First(30, o.Handover.Lost)...).
		Fixf("add them to the FluxInstance: a lockdown as cluster.multitenant: true, and patches under kustomize.patches; "+
			"to drop them on purpose, add --allow %s", finding.FluxTakeover)
	if o.Handover.Protected {
		f.Status = finding.Warn
	}
	return one(f)
}

// handedOverLockdown refuses to hand a Flux with a lockdown over to a FluxInstance that has none.
func handedOverLockdown(p *Pass) finding.List {
	o := p.Plan.Operator
	lost := lostSettings(p.Cluster.Parts.Value, p.Plan.Wanted()).lockdown
	if lost == nil || o.Described.Spec.Cluster.Multitenant {
		return nil
	}
	return one(finding.FluxTakeover.
		Failf("the running Flux has restrictions for tenants, and the FluxInstance would remove them").With(lost...).
		Fixf("set cluster.multitenant: true in %s; to drop them on purpose, add --allow %s",
			o.File, finding.FluxTakeover))
}

// lostSettings compares the live objects of a Flux that was installed in another way with the wanted ones.
func lostSettings(live, wanted []*unstructured.Unstructured) (lost settings) {
	planned := kube.AllAs[appsv1.Deployment](wanted, "Deployment")
	for _, before := range kube.AllAs[appsv1.Deployment](live, "Deployment") {
		after := kube.Named(planned, before.Name)
		if after == nil || len(after.Spec.Template.Spec.Containers) == 0 {
			continue
		}
		have, want := before.Spec.Template.Spec, after.Spec.Template.Spec
		for _, argument := range lostArguments(flux.ArgumentsOf(before), flux.ArgumentsOf(after)) {
			line := before.Name + " would lose the argument " + argument
			if isLockdown(argument) {
				lost.lockdown = append(lost.lockdown, line)
			} else {
				lost.others = append(lost.others, line)
			}
		}
		for _, setting := range lostPodSettings(have, want) {
			lost.others = append(lost.others, before.Name+" would lose "+setting)
		}
	}
	if hasArgument(live, "--default-service-account") {
		lost.lockdown = append(lost.lockdown, gainedAdmin(live, wanted)...)
	}
	return lost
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
		return flux.ArgumentsOf(d)[name] != ""
	})
}

// lostArguments returns the arguments in before that after lacks, or sets to another value.
// It leaves out those that every installer sets in its own way, and those that only state a default.
func lostArguments(before, after flux.Arguments) (lost []string) {
	harmless := []string{
		"--events-addr", "--storage-adv-addr", "--storage-path", "--enable-leader-election",
		"--log-level", "--log-encoding", "--log-json",
		"--watch-all-namespaces=true", "--no-cross-namespace-refs=false", "--no-remote-bases=false",
		"--feature-gates=ObjectLevelWorkloadIdentity=false", // the Flux Operator 0.59 always sets this gate
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		argument := name + "=" + before[name]
		if before[name] != after[name] && !slices.Contains(harmless, name) && !slices.Contains(harmless, argument) {
			lost = append(lost, argument)
		}
	}
	return lost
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
	for _, binding := range kube.Where(kube.AllAs[rbacv1.ClusterRoleBinding](wanted, kind), isAdmin) {
		lines = append(lines, kind+" "+binding.Name+" would give the controllers cluster-admin, which they do not have")
	}
	return lines
}

// lostPatches describes the patches of a FluxInstance, which may be nil, that the wanted objects do not have.
func lostPatches(
	live *unstructured.Unstructured, configured []config.Patch, wanted []*unstructured.Unstructured,
) (lost []string) {
	if live == nil {
		return nil
	}
	instance, err := kube.As[operator.Instance](live)
	if err != nil {
		return []string{"the patches of the FluxInstance cannot be read: " + err.Error()}
	}
	for i, patch := range instance.Spec.Kustomize.Patches {
		isCopy := func(c config.Patch) bool { return strings.TrimSpace(c.Patch) == strings.TrimSpace(patch.Patch) }
		if !slices.ContainsFunc(configured, isCopy) && !operator.HasEffectOf(patch, wanted) {
			lost = append(lost, fmt.Sprintf("spec.kustomize.patches[%d] of the FluxInstance would no longer apply", i))
		}
	}
	return lost
}
