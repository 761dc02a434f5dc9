package rules

import "github.com/fluxstrap/fluxstrap/internal/base/finding"

// UnusedValues finds the keys in a HelmRelease's values that its chart does not read.
func (Catalog) UnusedValues() Rule {
	return Rule{IDs: []finding.ID{finding.BuildValues}, For: Check, Needs: Tree, Run: unusedValues}
}

func unusedValues(p *Pass) (findings finding.List) {
	for _, r := range p.Tree.Releases {
		for _, value := range r.UnusedValues {
			fix := "correct the key, or remove it"
			if value.Nearest != "" {
				fix += "; did you mean " + value.Nearest + "?"
			}
			f := finding.BuildValues.Newf("chart %s does not use the value %s of %s", r.Name, value.Key, r.Ref())
			findings = append(findings, reportRelease(p, r, "spec.values."+value.Key, Possible, f.Fixf("%s", fix)))
		}
	}
	return findings
}
