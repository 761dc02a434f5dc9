package preflight

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

func pullRequest(s subject) finding.List {
	switch app := s.Repo.Installation; {
	case !s.plan.Proposes(s.Facts):
		return nil
	case s.plan.Head.Commit() == "":
		return one(finding.RepoPullRequest.Failf("%s is empty, so there is no branch to merge into", s.Target.Repo).Fixf("push a first commit, or leave --pull-request out"))
	case app != nil && app.Permissions.PullRequests != "write":
		return one(finding.RepoPullRequest.Isf(s.lacks, "the App may not open pull requests").Fixf("give it the permission Pull requests: read and write, and accept that on its installation"))
	}
	return one(finding.RepoPullRequest.Passf("the commit is proposed for %s, and all else waits for its merge", s.Target.Branch))
}

// aheadOfMerge minds a Flux that is running: it applies the commit as soon as that is merged, before a second run can prepare for it.
func aheadOfMerge(s subject) (findings finding.List) {
	if !s.plan.Proposes(s.Facts) || s.Install.Root == nil || s.plan.Repoints {
		return nil
	}
	if stored := s.storedAtDroppedVersions(); stored != nil {
		findings = append(findings, finding.SyncAhead.Failf("the merge would stall the sync, since objects are stored at versions that Flux %s drops", s.plan.Components.Version).
			With(stored...).Fixf("run `flux migrate` on this cluster, and then this command again"))
	}

	var steps []string
	for _, o := range s.plan.Inputs {
		if o.Action == plan.Create && o.GetKind() == "Secret" {
			data, _, _ := unstructured.NestedStringMap(o.Object, "data")
			keys := strings.Join(slices.Sorted(maps.Keys(data)), "=FILE --from-file ")
			steps = append(steps, fmt.Sprintf("kubectl -n %s create secret generic %s --from-file %s=FILE", o.GetNamespace(), o.GetName(), keys))
		}
	}
	if c := s.plan.Credential; c.Why != "" && c.During != nil && (c.Switches || c.During.Name != s.Install.SecretName()) {
		name, kind := c.During.Name, "git %s --url "+s.plan.Source.Spec.URL
		if name == s.Install.SecretName() {
			name = "NAME"
		}
		step := map[config.Auth]string{
			config.DeployKey: kind + ", and register the key that it prints",
			config.Token:     kind + " --username git --password TOKEN",
			config.GitHubApp: "githubapp %s --app-id ID --app-installation-id ID --app-private-key FILE",
		}[c.Auth]
		steps = append(steps, "flux -n "+c.During.Namespace+" create secret "+strings.Replace(step, "%s", name, 1))
		if name == "NAME" {
			steps = append(steps, "add --secret-name NAME to this command")
		}
	}
	if steps != nil {
		findings = append(findings, finding.SyncAhead.Failf("from the merge on, Flux needs a Secret that the cluster does not have").
			With(steps...).Fixf("take these steps, and run again"))
	}
	return findings
}

func (s subject) storedAtDroppedVersions() (stored []string) {
	for _, next := range s.plan.CRDs() {
		live := s.Cluster.CRD(next.Name)
		if live == nil {
			continue
		}
		for _, version := range live.Status.StoredVersions {
			if _, err := apihelpers.GetSchemaForVersion(next, version); err != nil {
				stored = append(stored, next.Name+" at "+version)
			}
		}
	}
	return stored
}
