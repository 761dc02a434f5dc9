package rules

import (
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// ForeignFields finds fields of the source and the root that change what is synced, and that Git does not have. Flux
// leaves a field alone if another field manager owns it.
func (Catalog) ForeignFields() Rule {
	return Rule{
		IDs:   []finding.ID{finding.FluxDrift},
		For:   Install | Doctor | Verify,
		Needs: Cluster,
		Run:   foreignFields,
	}
}

func foreignFields(p *Pass) (findings finding.List) {
	check := func(kind string, o metav1.Object, status finding.Status, fields ...string) {
		for _, field := range fields {
			managers := foreignManagers(o, field)
			if managers == nil || o.GetLabels()[flux.OwnerNameLabel] == "" || isInGit(p, kind, field) {
				continue
			}
			// An install removes such a field, and doctor lists it with the other drift.
			isStray := kind != kustomizev1.KustomizationKind && p.Plan != nil && p.Plan.RemovesFromSource(field)
			if isStray && (p.Plan.Installs() || status == finding.Warn) {
				continue
			}
			findings = append(findings, finding.FluxDrift.
				Isf(status, "%s %s has %s, which changes what is synced and is not in Git", kind, o.GetName(), field).
				With("it was set by the field manager "+strings.Join(managers, ", ")).
				Fixf("add it to Git, or remove it: %s", removeFieldCommand(kind, o, field)))
		}
	}
	if source := p.Install.Source; p.Install.FromGit() {
		// With one of these, the cluster ignores new commits.
		check(source.Kind, source, finding.Fail, "spec.ref.tag", "spec.ref.semver", "spec.ref.commit", "spec.ref.name")
		check(source.Kind, source, finding.Warn, "spec.ignore", "spec.sparseCheckout", "spec.include", "spec.verify")
	}
	if root := p.Install.Root; root != nil {
		check(kustomizev1.KustomizationKind, root, finding.Warn, "spec.targetNamespace", "spec.namePrefix",
			"spec.nameSuffix",
			"spec.patches", "spec.images", "spec.components", "spec.postBuild", "spec.kubeConfig", "spec.ignore")
	}
	return findings
}

// isInGit reports whether the files have a field of the source or the root too. Flux then sees nothing to apply, and
// so never becomes its manager.
func isInGit(p *Pass, kind, field string) bool {
	if p.Tree == nil {
		return false
	}
	return slices.ContainsFunc(p.Tree.Root.Objects, func(o scan.Object) bool {
		_, found, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(field, ".")...)
		return found && o.GetKind() == kind && (o.Ref() == p.Tree.Root.Ref() || o.Ref() == p.Tree.SourceRef())
	})
}
