package rules

import "github.com/fluxstrap/fluxstrap/internal/base/finding"

// Upgrade says what an upgrade does that its steps do not show.
func (Catalog) Upgrade() Rule {
	return Rule{
		IDs:   []finding.ID{finding.FluxUpgrade, finding.SyncAhead},
		For:   Install,
		Needs: Cluster,
		Run:   upgradeEffects,
	}
}

func upgradeEffects(p *Pass) (findings finding.List) {
	u, version := &p.Plan.Upgrade, p.Plan.Components.Version
	if u.Stalled != nil {
		findings = append(findings, finding.FluxUpgrade.
			Failf("objects from outside this repository use what Flux %s removes, so their owners would stop syncing", version).
			With(finding.First(20, u.Stalled)...).
			Fixf("update them where they come from, and run again (a Helm release may need `helm mapkubeapis`); "+
				"to upgrade first, add --allow %s", finding.FluxUpgrade))
	}
	if u.Outside != nil {
		findings = append(findings, finding.FluxUpgrade.
			Warnf("these objects come from outside this repository, and were written with what Flux %s removes", version).
			With(finding.First(20, u.Outside)...).
			Fixf("they are migrated and keep working; update them where they come from, or the next apply of them fails"))
	}
	if revived := p.Plan.Conversion.Revived; revived != nil {
		findings = append(findings, finding.FluxUpgrade.
			Failf("the installed Flux ignores these fields, and after the upgrade they would change your objects").
			With(revived...).
			Fixf("remove them, and run again; if you want their effect, add --allow %s", finding.FluxUpgrade))
	}
	if u.StopsFlux && proposes(p) {
		findings = append(findings, finding.SyncAhead.
			Warnf("the running Flux may not be able to apply the merged commit, and then applies no later one").
			Fixf("run this command again after the merge, or add --wait; the workloads keep running meanwhile"))
	}
	return findings
}
