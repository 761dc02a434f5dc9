package rules

import (
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/creds"
)

// Takeover refuses a takeover that something would undo, or that would take a user's workload from Helm.
func (Catalog) Takeover() Rule {
	return Rule{IDs: []finding.ID{finding.FluxTakeover}, For: Install, Needs: Cluster, Run: takeover}
}

func takeover(p *Pass) (findings finding.List) {
	t := &p.Plan.Takeover
	for _, owner := range t.Owners {
		findings = append(findings, finding.FluxTakeover.
			Failf("%s would install the other tool's Flux again", ssautils.FmtUnstructured(owner)).
			Fixf("first run: flux suspend %s %s -n %s. Then remove Flux from it in Git, and run again. "+
				"Nothing is uninstalled while it is suspended",
				strings.ToLower(owner.GetKind()), owner.GetName(), owner.GetNamespace()))
	}
	if t.Bystanders != nil {
		findings = append(findings, finding.FluxTakeover.
			Failf("the Helm release that contains Flux also contains other workloads").With(finding.First(10, t.Bystanders)...).
			Fixf("they would keep running, but Helm would no longer manage them; to accept that, add --allow %s",
				finding.FluxTakeover))
	}
	return append(findings, sharedPath(p)...)
}

// sharedPath looks for another cluster on the path of a handover. Only this cluster's objects get the operator's marks.
func sharedPath(p *Pass) finding.List {
	if p.Plan.Operator == nil || p.Plan.Operator.Handover == nil {
		return nil
	}
	var titles []string
	for _, key := range p.Repo.Keys.Value {
		titles = append(titles, key.Title)
	}
	for _, token := range p.Repo.DeployTokens.Value {
		titles = append(titles, token.Name)
	}
	titles = kube.Where(titles, func(title string) bool { return creds.Serves(title, p.Plan.Layout.Path) })
	if len(titles) < 2 { // one is this cluster's own
		return nil
	}
	return one(finding.FluxTakeover.
		Failf("another cluster may sync from this path, and would delete its own Flux when the handover removes the files").
		With(titles...).
		Fixf("give each cluster a path of its own; or, if that cluster is gone, delete its deploy key first"))
}
