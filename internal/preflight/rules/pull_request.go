package rules

import "github.com/fluxstrap/fluxstrap/internal/base/finding"

// PullRequest checks that a pull request can be opened.
func (Catalog) PullRequest() Rule {
	return Rule{IDs: []finding.ID{finding.RepoPullRequest}, For: Install, Needs: Repository, Run: pullRequest}
}

func pullRequest(p *Pass) finding.List {
	switch app := p.Repo.Installation; {
	case !proposes(p):
		return nil
	case p.Plan.Commit.Base.Commit() == "":
		return one(finding.RepoPullRequest.Failf("%s is empty, so there is no branch to merge into", p.Target.Repo).
			Fixf("push a first commit, such as a README; if the branch is protected, " +
				"a user who may bypass that must push it"))
	case app != nil && app.Permissions.PullRequests != "write":
		return one(finding.RepoPullRequest.Isf(p.MissingAccess, "the App may not open pull requests").
			Fixf("give it the permission Pull requests: read and write, and accept that on its installation"))
	}
	proposed := finding.RepoPullRequest.Passf("the commit is proposed for %s, and all else waits for its merge",
		p.Target.Branch)
	return append(requestBranchRules(p), proposed)
}

// requestBranchRules only warns, because the rules were read for a name that is like the branch's, and not the same.
func requestBranchRules(p *Pass) (findings finding.List) {
	for _, rule := range p.Repo.RequestRules {
		if rule.Admits(p.Plan.Commit.Message(), p.Author.Signs()) {
			continue
		}
		fix := "exclude branches named fluxstrap-* from the rule, or use a token whose user may bypass it"
		if rule.OnCommits() {
			fix = rule.Remedy(false)
		}
		findings = append(findings, finding.RepoPullRequest.
			Warnf("a rule may reject the push to the pull request's branch: %s", rule.Type).Fixf("%s", fix))
	}
	return findings
}
