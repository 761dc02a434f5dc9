package rules

import (
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Follows refuses a commit that the cluster would never take, or that would stop its sync.
func (Catalog) Follows() Rule {
	return Rule{IDs: []finding.ID{finding.SyncFollows}, For: Install, Needs: Cluster, Run: follows}
}

func follows(p *Pass) finding.List {
	switch pin := p.Plan.AwaitedPin(&p.Install); {
	case !p.Plan.Commits() && pin != "":
		return one(finding.SyncFollows.Warnf("branch %s has Flux %s, but the cluster syncs from %s, which has Flux %s",
			p.Target.Branch, p.Plan.Components.Version, pin, p.Install.Version()).
			Fixf("%s", step.HowToRelease(pin, p.Plan.Commit.Base.Commit())))
	case !p.Plan.Commits():
		return nil
	case render.Pin(p.Plan.Source) != "":
		return one(finding.SyncFollows.Failf("the cluster syncs from %s, so it would never see a commit on %s",
			render.Pin(p.Plan.Source), p.Target.Branch).
			Fixf("to push the commit anyway, add --allow %s; then make a tag on it, as for your other changes, "+
				"and run again", finding.SyncFollows))
	case p.Plan.Trust.CommitRejected && p.Config.PullRequest:
		return one(finding.SyncFollows.Warnf("the source verifies signatures, " +
			"so a merge that it does not trust would stop the sync").
			Fixf("merge with a commit that one of its keys has signed"))
	case p.Plan.Trust.CommitRejected:
		return one(finding.SyncFollows.Failf("the source verifies signatures, " +
			"and a commit that it does not trust would stop the sync").
			Fixf("sign with one of its keys: --gpg-key-ring or --ssh-signing-key-file"))
	}
	return nil
}
