package rules

import (
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// RemovableFiles checks --remove-files.
func (Catalog) RemovableFiles() Rule {
	return Rule{
		IDs:   []finding.ID{finding.RepoAccess, finding.RepoPullRequest, finding.RepoPush, finding.UninstallShared},
		For:   Uninstall,
		Needs: Cluster,
		Run:   removableFiles,
	}
}

func removableFiles(p *Pass) (findings finding.List) {
	switch {
	case !p.Plan.Removal.Files:
		return nil
	case p.Repo.Head.Err != nil || p.Target.Path == "":
		return one(finding.RepoAccess.Failf("the files cannot be removed without the repository and the path").
			Fixf("set --repo and --path; for a host other than github.com, also set --hostname; and set its token"))
	case !p.Plan.Commits():
		return nil
	case p.Config.PullRequest:
		findings = one(finding.RepoPullRequest.Failf("the config requires pull requests, "+
			"and uninstall cannot open one").
			Fixf("leave --remove-files out, and remove %s in your own pull request", p.Plan.Layout.Dir()))
	case p.Repo.PushErr != nil:
		findings = one(finding.RepoPush.Failf("the token is not allowed to push the removal: %v", p.Repo.PushErr).
			Fixf("%s", accessFix(p)))
	}
	return append(findings, otherClusters(p))
}

// otherClusters looks for another cluster on the same path, which would prune its own Flux.
func otherClusters(p *Pass) finding.Finding {
	switch others := othersOnPath(p); {
	case others != nil:
		return finding.UninstallShared.Failf("another cluster may sync from this path, " +
			"and would delete its own Flux if the files are removed").
			With(others...).Fixf("keep the files; or, if that cluster is gone, delete its deploy key first")
	case p.Repo.Keys.Err != nil:
		return finding.UninstallShared.Warnf("the deploy keys cannot be listed, " +
			"so fluxstrap cannot check whether another cluster syncs from this path; " +
			"such a cluster would delete its own Flux")
	}
	return finding.UninstallShared.Warnf("if another cluster syncs from this path without a deploy key, " +
		"it will delete its own Flux; fluxstrap cannot detect such a cluster")
}
