package rules

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Alerts warns, when alerts are turned on, of namespaces whose failures no Alert reports.
func (Catalog) Alerts() Rule {
	return Rule{IDs: []finding.ID{finding.NotifyCoverage}, Needs: Tree, Run: alertsReach}
}

func alertsReach(p *Pass) finding.List {
	objects := p.Tree.Objects()
	own := scan.RefTo("Alert", p.Tree.Root.Kustomization.Namespace, render.AlertsName)
	isNew := p.Command == Check && p.Tree.Start.File == "" // the first install covers them
	if isNew || !slices.ContainsFunc(objects, func(o scan.Object) bool { return o.Ref() == own }) {
		return nil
	}
	if p.HasCluster() {
		for _, o := range p.Cluster.Objects.Value {
			objects = append(objects, scan.Object{Unstructured: o})
		}
	}
	isLocked := p.Tree.Flux.Arguments(flux.Notification).Bool("--no-cross-namespace-refs", false)
	var used, covered []string
	for _, o := range kube.Where(objects, func(o scan.Object) bool { return o.IsFluxKind() && o.Ref().IsKnown() }) {
		if slices.Contains(render.AlertedKinds(), o.GetKind()) {
			used = append(used, o.GetNamespace())
		}
		for _, alert := range kube.AllAs[render.Alert]([]*unstructured.Unstructured{o.Unstructured}, "Alert") {
			for _, source := range alert.Spec.EventSources {
				if source.Namespace == "" || source.Namespace == o.GetNamespace() || !isLocked {
					covered = append(covered, cmp.Or(source.Namespace, o.GetNamespace()))
				}
			}
		}
	}
	missed := flux.Without(unique(used), covered)
	if len(missed) == 0 {
		return nil
	}
	fix := "run fluxstrap install, which covers the namespaces that this repository uses; for any other, " +
		"add an Alert of your own"
	if isLocked {
		fix = "lockdown lets an Alert see only its own namespace, so add an Alert and a Provider to each of these"
	}
	return one(finding.NotifyCoverage.Warnf("no alert reports the failures in these namespaces").
		With(finding.First(10, missed)...).Fixf("%s", fix))
}
