package rules

import (
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// Controllers finds objects of the repository whose controller is not installed.
func (Catalog) Controllers() Rule {
	return Rule{
		IDs:   []finding.ID{finding.BuildControllers},
		Needs: Tree,
		Run:   controllersNeeded,
	}
}

func controllersNeeded(p *Pass) finding.List {
	missing := absentControllers(p)
	if len(missing) == 0 {
		return nil
	}
	isOrphan := func(o scan.Object) bool { return isFor(missing, o) }
	var orphans []string
	for _, o := range kube.Where(p.Tree.Objects(), isOrphan) {
		orphans = append(orphans, where(o))
	}
	// An install that lacks a controller already is not made worse by a run that leaves it so.
	status := finding.Warn
	if p.HasCluster() &&
		(sizing.Named(p.Config.Sizing) || !p.Plan.Empty() && slices.ContainsFunc(p.Tree.Root.Objects, isOrphan)) {
		status = finding.Fail
	}
	fix := "add --components-extra " + strings.Join(missing, ",") + ", or choose a larger --profile"
	switch {
	case p.Tree.Flux.Instance != nil:
		fix = "add that to the components of the FluxInstance in " + p.Tree.Flux.InstanceFile
	case !p.HasCluster():
		fix = "this Flux has no such controller: install it with --components-extra " + strings.Join(missing, ",") +
			", or remove the objects"
	}
	return one(finding.BuildControllers.Isf(status, "the repository contains objects that only %s can serve",
		strings.Join(missing, " and ")).
		With(finding.First(5, orphans)...).Fixf("%s", fix))
}

// absentControllers returns the controllers that objects of the repository need, and that its Flux lacks.
func absentControllers(p *Pass) []string {
	needed := p.Tree.Needs().Components
	if p.HasCluster() {
		return flux.Without(needed, p.Plan.Choice.Components)
	}
	// A controller counts as installed if the repository has one of its CRDs, since its Deployment may have any name.
	var installed []string
	for _, kind := range flux.Kinds() {
		if len(definitionsOf(p, kind.GroupKind)) > 0 {
			installed = append(installed, kind.Owner)
		}
	}
	if instance := p.Tree.Flux.Instance; instance != nil {
		installed = append(installed, instance.Spec.Components...)
	}
	if !slices.Contains(installed, flux.Kustomize) {
		return nil // the files do not say what Flux consists of
	}
	return flux.Without(needed, installed)
}

// isFor reports whether one of the controllers reconciles an object.
func isFor(controllers []string, o scan.Object) bool {
	if len(controllers) == 0 {
		return false
	}
	kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind())
	return slices.Contains(controllers, kind.Owner)
}
