package rules

import (
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// Target refuses to move a cluster by mistake, and to add a second root Kustomization for its path.
func (Catalog) Target() Rule {
	return Rule{IDs: []finding.ID{finding.SyncTarget}, For: Install, Needs: Cluster, Run: syncTarget}
}

func syncTarget(p *Pass) finding.List {
	root := p.Install.Root
	if p.Plan.Moves {
		f := otherTarget(p, p.Plan.Layout.Path)
		if caused := p.Plan.Deletions.Caused; len(caused) > 0 {
			f = f.With("Flux would delete:").With(deletionLines(15, caused)...)
		}
		return one(f.Fixf("check the context and the options; to move the cluster on purpose, add --allow %s",
			finding.SyncTarget))
	}
	// A root under another name is not replaced, so two would apply the path.
	if root == nil || !p.Plan.Installs() || root.Name == p.Plan.Root.Name || p.Plan.Kind == plan.Update ||
		render.Path(root) != p.Plan.Layout.Path {
		return nil
	}
	if root.Status.LastAppliedRevision == "" {
		return one(finding.SyncTarget.Warnf("Kustomization %s, which has never applied anything, "+
			"is not needed after this run", root.Name).
			Fixf("delete it and its source, %s", root.Spec.SourceRef.Name))
	}
	return one(finding.SyncTarget.Failf("Kustomization %s applies this path already, "+
		"and two Kustomizations would compete for the same objects", root.Name).
		Fixf("set prune: false on it and delete it, which keeps the workloads; or use another --path"))
}
