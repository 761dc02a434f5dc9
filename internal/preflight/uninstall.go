package preflight

import (
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
)

// secondFlux protects another Flux in the same cluster, whose CRDs would be deleted.
func secondFlux(s subject) finding.List {
	for _, d := range s.Cluster.Controllers.Value {
		if d.Namespace != s.Install.Namespace && slices.Contains(flux.Core(), d.Name) &&
			len(s.Install.Deployments) > 0 {
			return one(finding.UninstallShared.Failf("a second Flux, in namespace %s, uses the same CRDs", d.Namespace).
				Fixf("remove that one first"))
		}
	}
	return nil
}

// removableFiles checks --remove-files.
func removableFiles(s subject) (findings finding.List) {
	switch {
	case s.Repo.Head.Err != nil || s.Target.Path == "":
		return one(finding.RepoAccess.Failf("the files cannot be removed without the repository and the path").
			Fixf("set --repo and --path; for a host other than github.com, also set --hostname; and set its token"))
	case !s.plan.Commits():
		return nil
	case s.Config.PullRequest:
		findings = one(finding.RepoPullRequest.Failf("the config requires pull requests, "+
			"and uninstall cannot open one").
			Fixf("leave --remove-files out, and remove %s in your own pull request", s.plan.Layout.Dir()))
	case s.Repo.PushErr != nil:
		findings = one(finding.RepoPush.Failf("the token is not allowed to push the removal: %v", s.Repo.PushErr).
			Fixf("%s", s.accessFix()))
	}
	return append(findings, s.otherClusters())
}

// otherClusters looks for another cluster on the same path, which would prune its own Flux.
func (s subject) otherClusters() finding.Finding {
	var others []string
	for _, key := range s.Repo.Keys.Value {
		if creds.Serves(key.Title, s.plan.Layout.Path) && !slices.Contains(s.plan.Credential.Retire, key) {
			others = append(others, key.Title)
		}
	}
	for _, token := range s.Repo.DeployTokens.Value {
		if creds.Serves(token.Name, s.plan.Layout.Path) && !slices.Contains(s.plan.Credential.RetireTokens, token) {
			others = append(others, token.Name)
		}
	}
	switch {
	case others != nil:
		return finding.UninstallShared.Failf("another cluster may sync from this path, " +
			"and would delete its own Flux if the files are removed").
			With(others...).Fixf("keep the files; or, if that cluster is gone, delete its deploy key first")
	case s.Repo.Keys.Err != nil:
		return finding.UninstallShared.Warnf("the deploy keys cannot be listed, " +
			"so fluxstrap cannot check whether another cluster syncs from this path; " +
			"such a cluster would delete its own Flux")
	}
	return finding.UninstallShared.Warnf("if another cluster syncs from this path without a deploy key, " +
		"it will delete its own Flux; fluxstrap cannot detect such a cluster")
}
