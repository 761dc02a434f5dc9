package rules

import "github.com/fluxstrap/fluxstrap/internal/base/finding"

// Protection compares the commit with the rules of its branch.
func (Catalog) Protection() Rule {
	return Rule{IDs: []finding.ID{finding.RepoProtected}, For: Install, Needs: Repository, Run: protection}
}

func protection(p *Pass) (findings finding.List) {
	if !p.Plan.Pushes() || p.Config.PullRequest {
		return nil
	}
	if err := p.Repo.Rules.Err; err != nil {
		return one(finding.RepoProtected.
			Unknownf("could not read the rules of branch %s: %v", p.Target.Branch, err))
	}
	for _, rule := range p.Repo.Rules.Value {
		if rule.Admits(p.Plan.Commit.Message(), p.Author.Signs()) {
			continue
		}
		f := finding.RepoProtected.
			Warnf("branch %s has a rule that may reject the push: %s", p.Target.Branch, rule.Type)
		if rule.Binding {
			f = finding.RepoProtected.
				Isf(p.MissingAccess, "branch %s has a rule that rejects the push: %s", p.Target.Branch, rule.Type)
		}
		findings = append(findings, f.Fixf("%s", rule.Remedy(p.Plan.Commit.Base.Commit() == "")))
	}
	return findings
}
