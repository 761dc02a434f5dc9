package rules

import (
	"cmp"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// Instance reports on the FluxInstance of a Flux that has one.
func (Catalog) Instance() Rule {
	return Rule{
		IDs:   []finding.ID{finding.OperatorInstance, finding.SyncSuspended},
		For:   Install | Doctor,
		Needs: Operator,
		Run:   instance,
	}
}

func instance(p *Pass) finding.List {
	o := p.Plan.Operator
	switch {
	case p.Command == Install && !p.Plan.Installs():
		return nil
	case p.Command == Install && o.Handover != nil:
		return suspendedInstance(p)
	case p.Command == Install:
		return append(suspendedInstance(p), finding.OperatorInstance.
			Passf("%s describes Flux %s for the Flux Operator, so no file is written",
				o.File, cmp.Or(o.Described.Spec.Distribution.Version, "2.x")))
	}
	switch causes := diagnose.InstanceCause(o.Live, "the FluxInstance"); {
	case causes != nil:
		return diagnose.Findings(causes, finding.Fail)
	case o.Live.Suspended():
		return suspendedInstance(p)
	case !kube.IsReady(o.Live.Status.Conditions):
		return one(finding.OperatorInstance.Warnf("the FluxInstance is not Ready yet").
			Fixf("if this lasts, read the log of Deployment %s", operator.Name))
	}
	return one(finding.OperatorInstance.Passf("the Flux Operator runs this Flux, and its FluxInstance is Ready"))
}

func suspendedInstance(p *Pass) finding.List {
	if live := p.Plan.Operator.Live; live == nil || !live.Suspended() {
		return nil
	}
	status := finding.Warn
	if p.Command == Install && p.Plan.Kind != plan.Update {
		status = finding.Fail
	}
	return one(finding.SyncSuspended.
		Isf(status, "the FluxInstance is suspended, so the operator does not update or repair Flux").
		Fixf("resume it: kubectl -n %s annotate fluxinstance %s %s-", p.Install.Namespace, operator.InstanceName,
			operator.ReconcileAnnotation))
}
