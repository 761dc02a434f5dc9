package preflight

import (
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// foreign keeps fluxstrap from fighting another manager, or a second Flux, over the same CRDs.
func foreign(s subject) (findings finding.List) {
	var parts []metav1.Object
	for _, d := range s.Cluster.Controllers.Value {
		if !slices.Contains(flux.Core(), d.Name) {
			continue
		}
		if d.Namespace != s.Install.Namespace && len(s.Install.Deployments) == 0 {
			findings = one(finding.FluxForeign.
				Failf("Flux runs in namespace %s, not %s", d.Namespace, s.Install.Namespace).
				Fixf("add --namespace %s", d.Namespace))
		}
		parts = append(parts, d)
	}
	for _, crd := range s.Cluster.CRDs.Value {
		parts = append(parts, crd)
	}
	for _, part := range parts {
		if tool := kube.OtherTool(part); tool != "" {
			f := finding.FluxForeign.Failf("this Flux is managed by %s, as the labels of %s show", tool, part.GetName())
			if part.GetLabels()[flux.OwnerNameLabel] != "" && tool == kube.Helm { // Flux has applied itself over it
				f = finding.FluxForeign.Warnf("%s still belongs to a Helm release", part.GetName())
			}
			return append(findings, s.needsForce(f.Fixf("%s", takeoverFix(tool))))
		}
	}
	return findings
}

// needsForce makes a failure one that only --force waives.
func (s subject) needsForce(f finding.Finding) finding.Finding {
	f.Binding = !s.Config.Force
	return f
}

// drift compares Flux's own objects with Git.
func drift(s subject) finding.List {
	var drifted []string
	var unseen error
	for _, o := range s.plan.Changed() {
		switch {
		case o.Err != nil:
			unseen = o.Err
		case o.Live == nil:
			drifted = append(drifted, o.String()+" is missing")
		case o.Strays != nil:
			drifted = append(drifted, describeStrays(o)...)
		default:
			drifted = append(drifted, o.String()+" differs")
		}
	}
	unbuilt := s.plan.Tree == nil || s.plan.Tree.Root.Objects == nil
	switch {
	case unbuilt && s.plan.StraySource() != nil:
		return one(finding.FluxDrift.Warnf("the source in the cluster differs from branch %s", s.Target.Branch).
			With(describeStrays(s.plan.StraySource())...).Fixf("run fluxstrap install to correct it"))
	case s.Install.FromGit() && render.Pin(s.Install.Source) != "":
		return one(finding.FluxDrift.Unknownf("drift was not checked, because the cluster syncs from %s",
			render.Pin(s.Install.Source)))
	case unbuilt:
		return one(finding.FluxDrift.Unknownf("drift was not checked, " +
			"because the repository could not be read or built"))
	case drifted != nil:
		return one(finding.FluxDrift.Warnf("Flux's objects in the cluster differ from Git").
			With(finding.First(10, drifted)...).Fixf("run fluxstrap install to correct them"))
	case unseen != nil:
		return one(finding.FluxDrift.Unknownf("some of Flux's objects could not be compared with Git: %v", unseen))
	}
	return one(finding.FluxDrift.Passf("Flux's objects in the cluster match Git"))
}

func describeStrays(source *plan.Object) (lines []string) {
	for _, field := range source.Strays {
		origin := "which Git no longer has"
		if managers := foreignManagers(source.Live, field); managers != nil {
			origin = "which is not in Git; it was set by the field manager " + strings.Join(managers, ", ")
		}
		lines = append(lines, source.String()+" has "+field+", "+origin)
	}
	return lines
}

// foreignManagers lists the field managers of a field, unless it was applied from Git.
func foreignManagers(o metav1.Object, field string) []string {
	managers := kube.ManagersOf(o, strings.Split(field, ".")...)
	if slices.Contains(managers, flux.Kustomize) || slices.Contains(managers, kube.ApplyManager) {
		return nil
	}
	return managers
}

func removeFieldCommand(kind string, o metav1.Object, field string) string {
	return fmt.Sprintf(`kubectl -n %s patch %s %s --type json -p '[{"op":"remove","path":"/%s"}]'`,
		o.GetNamespace(), strings.ToLower(kind), o.GetName(), strings.ReplaceAll(field, ".", "/"))
}

// foreignFields finds fields of the source and the root that change what is synced, and that Git does not have.
// Flux leaves a field alone if another field manager owns it.
func foreignFields(s subject) (findings finding.List) {
	check := func(kind string, o metav1.Object, status finding.Status, fields ...string) {
		for _, field := range fields {
			managers := foreignManagers(o, field)
			if managers == nil || o.GetLabels()[flux.OwnerNameLabel] == "" {
				continue
			}
			// An install removes such a field, and doctor lists it with the other drift.
			isStray := kind != kustomizev1.KustomizationKind && s.plan != nil && s.plan.RemovesFromSource(field)
			if isStray && (s.plan.Rendered || status == finding.Warn) {
				continue
			}
			findings = append(findings, finding.FluxDrift.
				Isf(status, "%s %s has %s, which changes what is synced and is not in Git", kind, o.GetName(), field).
				With("it was set by the field manager "+strings.Join(managers, ", ")).
				Fixf("add it to Git, or remove it: %s", removeFieldCommand(kind, o, field)))
		}
	}
	if source := s.Install.Source; s.Install.FromGit() {
		// With one of these, the cluster ignores new commits.
		check(source.Kind, source, finding.Fail, "spec.ref.tag", "spec.ref.semver", "spec.ref.commit", "spec.ref.name")
		check(source.Kind, source, finding.Warn, "spec.ignore", "spec.sparseCheckout", "spec.include", "spec.verify")
	}
	if root := s.Install.Root; root != nil {
		check(kustomizev1.KustomizationKind, root, finding.Warn, "spec.targetNamespace", "spec.namePrefix",
			"spec.nameSuffix",
			"spec.patches", "spec.images", "spec.components", "spec.postBuild", "spec.kubeConfig", "spec.ignore")
	}
	return findings
}
