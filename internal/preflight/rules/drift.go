package rules

import (
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// Drift compares Flux's own objects with Git.
func (Catalog) Drift() Rule {
	return Rule{IDs: []finding.ID{finding.FluxDrift}, For: Doctor, Needs: Cluster, Run: drift}
}

func drift(p *Pass) finding.List {
	if p.Plan.Operator != nil { // the operator corrects its own objects
		return nil
	}
	var drifted []string
	var unseen error
	for _, o := range p.Plan.Changed() {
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
	unbuilt := p.Tree == nil || p.Tree.Root.Objects == nil
	switch {
	case unbuilt && p.Plan.StraySource() != nil:
		return one(finding.FluxDrift.Warnf("the source in the cluster differs from branch %s", p.Target.Branch).
			With(describeStrays(p.Plan.StraySource())...).Fixf("run fluxstrap install to correct it"))
	case p.Install.FromGit() && render.Pin(p.Install.Source) != "":
		return one(finding.FluxDrift.Unknownf("drift was not checked, because the cluster syncs from %s",
			render.Pin(p.Install.Source)))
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
