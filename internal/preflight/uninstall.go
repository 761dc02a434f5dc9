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
			Fixf("name them with --repo and --path, and set GITHUB_TOKEN"))
	case !s.plan.Commits():
		return nil
	case s.Config.PullRequest:
		findings = one(finding.RepoPullRequest.Failf("changes go through pull requests, and uninstall opens none").
			Fixf("leave --remove-files out, and remove %s in a request of your own", s.plan.Layout.Dir()))
	case s.Repo.PushErr != nil:
		findings = one(finding.RepoPush.Failf("the token may not push the removal: %v", s.Repo.PushErr).
			Fixf("use one with Contents: read and write"))
	}
	return append(findings, s.otherClusters())
}

// otherClusters looks for another cluster on the same path, which would prune its own Flux.
func (s subject) otherClusters() finding.Finding {
	var others []string
	for _, key := range s.Repo.Keys.Value {
		if creds.Serves(key, s.plan.Layout.Path) && !slices.Contains(s.plan.Credential.Retire, key) {
			others = append(others, key.Title)
		}
	}
	switch {
	case others != nil:
		return finding.UninstallShared.Failf("another cluster may follow this path, " +
			"and would delete its own Flux with the files").
			With(others...).Fixf("keep the files; or, if that cluster is gone, delete its deploy key first")
	case s.Repo.Keys.Err != nil:
		return finding.UninstallShared.Warnf("the deploy keys cannot be listed, so no other cluster on this path " +
			"can be seen from here; it would delete its own Flux")
	}
	return finding.UninstallShared.Warnf("a cluster that follows this path with no deploy key " +
		"cannot be seen from here, and would delete its own Flux")
}
