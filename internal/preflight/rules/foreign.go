package rules

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
)

// Foreign keeps fluxstrap from fighting another manager, or a second Flux, over the same CRDs.
func (Catalog) Foreign() Rule {
	return Rule{IDs: []finding.ID{finding.FluxForeign}, For: Install | Uninstall, Needs: Cluster, Run: foreign}
}

func foreign(p *Pass) (findings finding.List) {
	switch {
	case p.Plan.Operator != nil && p.Command == Uninstall: // it removes the FluxInstance too
		return nil
	case p.Plan.Operator != nil && p.Plan.Operator.Handover != nil:
		return one(needsForce(p, finding.FluxForeign.
			Failf("Git describes Flux twice: in %s, and by the FluxInstance in %s", p.Plan.Layout.Dir(), p.Plan.Operator.File).
			Fixf("add --force to hand Flux over to the operator, which also removes its files from Git")))
	case p.Plan.Operator != nil:
		return otherManager(p)
	}
	var parts []metav1.Object
	for _, d := range p.Cluster.Controllers.Value {
		if !slices.Contains(flux.Core(), d.Name) {
			continue
		}
		if d.Namespace != p.Install.Namespace && len(p.Install.Deployments) == 0 {
			findings = one(finding.FluxForeign.
				Failf("Flux runs in namespace %s, not %s", d.Namespace, p.Install.Namespace).
				Fixf("add --namespace %s", d.Namespace))
		}
		parts = append(parts, d)
	}
	for _, crd := range p.Cluster.CRDs.Value {
		parts = append(parts, crd)
	}
	for _, part := range parts {
		if tool := kube.OtherTool(part); tool != "" {
			f := finding.FluxForeign.Failf("this Flux is managed by %s, as the labels of %s show", tool, part.GetName())
			if part.GetLabels()[flux.OwnerNameLabel] != "" && tool == kube.Helm { // Flux has applied itself over it
				f = finding.FluxForeign.Warnf("%s still belongs to a Helm release", part.GetName())
			}
			return append(findings, needsForce(p, f.Fixf("%s", takeoverFix(tool))))
		}
	}
	return findings
}

// otherManager keeps the operator from replacing a Flux that something else installed.
func otherManager(p *Pass) finding.List {
	i := slices.IndexFunc(p.Cluster.Controllers.Value, func(d *appsv1.Deployment) bool {
		return d.Name == flux.Kustomize && (!operator.Manages(d) || d.Namespace != p.Install.Namespace)
	})
	if i < 0 || p.Plan.Operator.Live != nil {
		return nil
	}
	return one(needsForce(p, finding.FluxForeign.
		Failf("the Flux in namespace %s is not this FluxInstance's, and the operator would replace it",
			p.Cluster.Controllers.Value[i].Namespace).
		Fixf("check the context; to hand that Flux over to the operator, add --force")))
}

// needsForce makes a failure one that only --force waives.
func needsForce(p *Pass, f finding.Finding) finding.Finding {
	f.Binding = !p.Config.Force
	return f
}

// takeoverFix never advises removing the other tool: Helm and the operator would delete Flux's CRDs as they go.
func takeoverFix(tool string) string {
	const keep = "keep managing it there (doctor and verify work with it), or take it over with install --force"
	switch tool {
	case kube.Helm:
		return keep + ", which deletes only Helm's record. Do not run helm uninstall: " +
			"it deletes Flux's CRDs, and every Flux object with them"
	case kube.Operator:
		return keep + ", which suspends and deletes the FluxInstance. Do not delete it yourself: " +
			"the operator would remove Flux and every Flux object"
	}
	return keep + ". Before that, make that tool forget Flux without deleting it, as terraform state rm does"
}
