package rules

import "github.com/fluxstrap/fluxstrap/internal/base/finding"

// UnusedKeys finds the age keys that the cluster still has, although no file needs them.
func (Catalog) UnusedKeys() Rule {
	return Rule{IDs: []finding.ID{finding.BuildDecryption}, For: Doctor, Needs: Tree, Run: unusedKeys}
}

func unusedKeys(p *Pass) (findings finding.List) {
	for _, k := range p.Plan.Evidence.UnusedKeys {
		findings = append(findings, finding.BuildDecryption.Warnf("%s has an age key that no file uses", k.Secret).With(k.ID).
			Fixf("if a rotation was interrupted, run it again; otherwise save the key, "+
				"and remove it with kubectl -n %s edit secret %s",
				k.Secret.Namespace, k.Secret.Name))
	}
	return findings
}
