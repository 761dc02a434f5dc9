package rules

import (
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// IgnoredFlux finds a file of Flux's own that its source would leave out of the artifact.
func (Catalog) IgnoredFlux() Rule {
	return Rule{IDs: []finding.ID{finding.BuildRoot}, For: Install, Needs: Tree | Files, Run: ignoredFlux}
}

func ignoredFlux(p *Pass) finding.List {
	layout := p.Plan.Layout
	for _, file := range []string{layout.File(render.ComponentsFile), layout.File(render.SyncFile)} {
		// The build has read the same ignore files, so there is no error here.
		if ignored, _ := scan.Ignored(p.Tree.Files, p.Plan.Source, file); ignored {
			return one(finding.BuildRoot.Failf("an ignore rule or the sparse checkout hides %s from Flux", file).
				Fixf("include %s again, in .sourceignore, the source's spec.ignore or --sparse-checkout", layout.Dir()))
		}
	}
	return nil
}
