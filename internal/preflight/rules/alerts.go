package rules

import (
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Alerts warns, when alerts are turned on, of namespaces that they do not cover. An Alert sees only its own.
func (Catalog) Alerts() Rule {
	return Rule{IDs: []finding.ID{finding.BuildControllers}, For: Install, Needs: Tree, Run: alertsReach}
}

func alertsReach(p *Pass) finding.List {
	if p.Plan.Setup.Alerts == nil || existsInCluster(p, scan.RefTo("Alert", p.Plan.Layout.Namespace, render.AlertsName)) {
		return nil
	}
	objects := slices.Clone(p.Cluster.Objects.Value)
	for _, o := range p.Tree.Objects() {
		objects = append(objects, o.Unstructured)
	}
	var used, covered []string
	for _, o := range objects {
		switch kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind()); kind.Kind {
		case "Alert":
			covered = append(covered, o.GetNamespace())
		case "GitRepository", "Kustomization", "HelmRelease":
			used = append(used, o.GetNamespace())
		}
	}
	missed := flux.Without(unique(used), covered)
	if len(missed) == 0 {
		return nil
	}
	return one(finding.BuildControllers.
		Warnf("alerts cover only namespace %s, but Flux also has objects in these namespaces:",
			p.Plan.Layout.Namespace).
		With(finding.First(10, missed)...).Fixf("add an Alert and a Provider to each namespace whose failures you want to see"))
}
