package preflight

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fluxcd/pkg/runtime/secrets"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

func pullRequest(s subject) finding.List {
	switch app := s.Repo.Installation; {
	case !s.proposes():
		return nil
	case s.plan.Commit.Base.Commit() == "":
		return one(finding.RepoPullRequest.Failf("%s is empty, so there is no branch to merge into", s.Target.Repo).
			Fixf("push a first commit, such as a README; if the branch is protected, " +
				"a user who may bypass that must push it"))
	case app != nil && app.Permissions.PullRequests != "write":
		return one(finding.RepoPullRequest.Isf(s.missingAccess, "the App may not open pull requests").Fixf("give it the permission Pull requests: read and write, and accept that on its installation"))
	}
	proposed := finding.RepoPullRequest.Passf("the commit is proposed for %s, and all else waits for its merge",
		s.Target.Branch)
	return append(s.requestBranchRules(), proposed)
}

// requestBranchRules only warns, because the rules were read for a name that is like the branch's, and not the same.
func (s subject) requestBranchRules() (findings finding.List) {
	for _, rule := range s.Repo.RequestRules {
		if rule.Admits(s.plan.Commit.Message(), s.Author.Signs()) {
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

// aheadOfMerge minds a Flux that is running: it applies the commit as soon as that is merged, before a second run can prepare for it.
func aheadOfMerge(s subject) (findings finding.List) {
	if !s.proposes() || s.Install.Root == nil || s.plan.Moves {
		return nil
	}
	if steps := append(s.inputSteps(), s.credentialSteps()...); len(steps) > 0 {
		findings = append(findings, finding.SyncAhead.Failf("from the merge on, Flux needs a Secret that the cluster does not have").
			With(steps...).Fixf("take these steps, and run again"))
	}
	return findings
}

func (s subject) inputSteps() (steps []string) {
	for _, o := range s.plan.Inputs {
		if o.Action != plan.Create || o.GetKind() != "Secret" {
			continue
		}
		step := fmt.Sprintf("kubectl -n %s create secret generic %s", o.GetNamespace(), o.GetName())
		data, _, _ := unstructured.NestedStringMap(o.Object, "data")
		for _, key := range slices.Sorted(maps.Keys(data)) {
			step += " --from-file " + key + "=FILE"
		}
		if kind, typed, _ := unstructured.NestedString(o.Object, "type"); typed {
			step += " --type " + kind
		}
		steps = append(steps, step)
	}
	return steps
}

// credentialSteps makes a Secret beside the one in use, if that one would not serve the merged source.
func (s subject) credentialSteps() []string {
	c, url := s.plan.Credential, s.plan.Source.Spec.URL
	if c.During == nil {
		return nil
	}
	name, newHost := c.During.Name, c.NewHostKeys && s.Install.FromGit() && s.Install.Source.Spec.URL != url
	if !newHost && (c.Why == "" || !c.Switches && name == s.Install.SecretName()) {
		return nil
	}
	var rename []string
	if name == s.Install.SecretName() {
		name, rename = "NAME", []string{"add --secret-name NAME to this command"}
	}
	create := fmt.Sprintf("git %s --url %s, and register the key that it prints", name, url)
	switch c.Auth {
	case config.Token:
		create = fmt.Sprintf("git %s --url %s --username git --password TOKEN", name, url)
	case config.GitHubApp:
		create = "githubapp " + name + " --app-id ID --app-installation-id ID --app-private-key FILE"
		if base := c.During.Data[secrets.KeyGitHubAppBaseURL]; base != nil {
			create += " --app-base-url " + string(base)
		}
	}
	return append([]string{"flux -n " + c.During.Namespace + " create secret " + create}, rename...)
}
