package rules

import "github.com/fluxstrap/fluxstrap/internal/base/finding"

// Kinds finds objects of the root Kustomization whose CRD the cluster lacks.
func (Catalog) Kinds() Rule {
	return Rule{IDs: []finding.ID{finding.BuildKinds}, For: Install, Needs: Tree, Run: kinds}
}

func kinds(p *Pass) finding.List {
	var early []string
	for _, o := range unservedKinds(p) {
		early = append(early, o.GetAPIVersion()+" "+where(o))
	}
	if early == nil {
		return nil
	}
	status := finding.Fail
	if p.Tree.Root.Unknown != "" { // the part that could not be built may contain the CRD
		status = finding.Unknown
	}
	return one(finding.BuildKinds.
		Isf(status, "the path contains objects whose CRD is not installed yet, which would block the whole sync").
		With(finding.First(5, early)...).
		Fixf("move them to a Kustomization that has dependsOn on the one that installs their CRD"))
}
