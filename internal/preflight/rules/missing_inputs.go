package rules

import (
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// MissingInputs reports each Secret and ConfigMap that neither Git nor the cluster has once, with those that need it.
func (Catalog) MissingInputs() Rule {
	return Rule{IDs: []finding.ID{finding.BuildInputs}, For: Install | Doctor, Needs: Tree, Run: missing}
}

func missing(p *Pass) (findings finding.List) {
	var refs []scan.Ref
	users := map[scan.Ref][]scan.Ref{}
	for _, b := range p.Tree.Builds() {
		for _, ref := range b.Missing {
			if users[ref] == nil {
				refs = append(refs, ref)
			}
			users[ref] = append(users[ref], b.Ref())
		}
	}
	for _, ref := range refs {
		status, who := finding.Warn, "Kustomization "+users[ref][0].Name+" needs"
		if users[ref][0] == p.Tree.Root.Ref() {
			status = finding.Fail
		}
		var details []string
		if len(users[ref]) > 1 {
			who, details = finding.Count(len(users[ref]), "Kustomization")+" need", []string{names(p, 8, users[ref])}
		}
		fix := "create it in namespace " + ref.Namespace + " first, or set " + keyFor(p, ref) + " in the config"
		if keyFor(p, ref) == sopsKey {
			fix = "run install with --sops-age-key-file FILE, or create the Secret in namespace " + ref.Namespace + " first"
		}
		findings = append(findings, finding.BuildInputs.
			Isf(status, "%s %s, which is neither in Git nor in the cluster", who, ref).With(details...).
			Fixf("%s", fix))
	}
	return findings
}
