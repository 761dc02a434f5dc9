package rules

import (
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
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
	return findings
}
