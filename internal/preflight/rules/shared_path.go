package rules

import (
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/creds"
)

// SharedPath looks for another cluster on the path of a handover. Only this cluster's objects get the operator's marks.
func (Catalog) SharedPath() Rule {
	return Rule{IDs: []finding.ID{finding.FluxShared}, For: Install, Needs: Cluster, Run: sharedPath}
}

func sharedPath(p *Pass) finding.List {
	if p.Plan.Operator == nil || p.Plan.Operator.Handover == nil {
		return nil
	}
	const effect = "would delete its own Flux when the handover removes the files"
	switch others := othersOnPath(p); {
	case others != nil:
		return one(finding.FluxShared.Failf("another cluster may sync from this path, and %s", effect).With(others...).
			Fixf("give each cluster a path of its own; or, if that cluster is gone or syncs from another branch, "+
				"add --allow %s", finding.FluxShared))
	case p.Repo.Keys.Err != nil:
		return one(finding.FluxShared.
			Warnf("the deploy keys cannot be listed, so another cluster may sync from this path; it %s", effect))
	}
	return nil
}

// othersOnPath returns the titles of the deploy keys and deploy tokens that other clusters have for this path.
func othersOnPath(p *Pass) (titles []string) {
	own := &p.Plan.Credential
	for _, key := range p.Repo.Keys.Value {
		if creds.Serves(key.Title, p.Plan.Layout.Path) && !own.HasKey(key) && !slices.Contains(own.Retire, key) {
			titles = append(titles, key.Title)
		}
	}
	for _, token := range p.Repo.DeployTokens.Value {
		isOwn := token.Username == creds.Username(own.Before) || slices.Contains(own.RetireTokens, token)
		if creds.Serves(token.Name, p.Plan.Layout.Path) && !isOwn {
			titles = append(titles, token.Name)
		}
	}
	return titles
}
