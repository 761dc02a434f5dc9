package rules

import (
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// Controllers finds objects of the repository whose controller is not installed.
func (Catalog) Controllers() Rule {
	return Rule{
		IDs:   []finding.ID{finding.BuildControllers},
		For:   Install | Doctor,
		Needs: Tree,
		Run:   controllersNeeded,
	}
}

func controllersNeeded(p *Pass) finding.List {
	missing := flux.Without(p.Tree.Needs().Components, p.Plan.Choice.Components)
	if len(missing) == 0 {
		return nil
	}
	var orphans []string
	for _, o := range p.Tree.Objects() {
		if kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind()); slices.Contains(missing, kind.Owner) {
			orphans = append(orphans, where(o))
		}
	}
	// An install that lacks a controller already is not made worse by a run that leaves it so.
	status := finding.Warn
	if sizing.Named(p.Config.Sizing) || !p.Plan.Empty() && slices.ContainsFunc(p.Tree.Root.Objects,
		func(o scan.Object) bool { return slices.Contains(orphans, where(o)) }) {
		status = finding.Fail
	}
	fix := "add --components-extra " + strings.Join(missing, ",") + ", or choose a larger --profile"
	if p.Tree.Flux.Instance != nil {
		fix = "add that to the components of the FluxInstance in " + p.Tree.Flux.InstanceFile
	}
	return one(finding.BuildControllers.Isf(status, "the repository contains objects that only %s can serve",
		strings.Join(missing, " and ")).
		With(finding.First(5, orphans)...).Fixf("%s", fix))
}
