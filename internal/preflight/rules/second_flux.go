package rules

import (
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// SecondFlux protects another Flux in the same cluster, whose CRDs would be deleted.
func (Catalog) SecondFlux() Rule {
	return Rule{IDs: []finding.ID{finding.UninstallShared}, For: Uninstall, Needs: Cluster, Run: secondFlux}
}

func secondFlux(p *Pass) finding.List {
	for _, d := range p.Cluster.Controllers.Value {
		if d.Namespace != p.Install.Namespace && slices.Contains(flux.Core(), d.Name) &&
			len(p.Install.Deployments) > 0 {
			return one(finding.UninstallShared.Failf("a second Flux, in namespace %s, uses the same CRDs", d.Namespace).
				Fixf("remove that one first"))
		}
	}
	return nil
}
