package preflight

import (
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// takeoverFix never advises removing the other tool: Helm and the operator would delete Flux's CRDs as they go.
func takeoverFix(tool string) string {
	const keep = "keep managing it there (doctor and verify work with it), or take it over with install --force"
	switch tool {
	case kube.Helm:
		return keep + ", which deletes only Helm's record. Do not run helm uninstall: " +
			"it deletes Flux's CRDs, and every Flux object with them"
	case kube.Operator:
		return keep + ", which suspends and deletes the FluxInstance. Do not delete it yourself: " +
			"the operator would remove Flux and every Flux object"
	}
	return keep + ". Before that, make that tool forget Flux without deleting it, as terraform state rm does"
}

// takeover refuses a run that something would undo, or that would take something from the user.
func takeover(s subject) (findings finding.List) {
	t := &s.plan.Takeover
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
	return append(findings, keptSettings(t.Lost)...)
}

// keptSettings refuses to replace a running Flux with one that lacks its lockdown or its other settings.
func keptSettings(lost plan.LostSettings) (findings finding.List) {
	const orDrop = "; to drop them on purpose, add --allow %s"
	if lost.Lockdown != nil {
		findings = append(findings, finding.FluxTakeover.
			Failf("the running Flux has restrictions for tenants, and this run would remove them").
			With(lost.Lockdown...).
			Fixf("set `lockdown: true` in the config, and add what remains under `controllers` or `patches`"+orDrop,
				finding.FluxTakeover))
	}
	if lost.Others != nil {
		findings = append(findings, finding.FluxTakeover.
			Failf("the running Flux has settings that this run would remove").
			With(lost.Others...).
			Fixf("add them to the config: patches under `patches`, arguments and limits under `controllers`, "+
				"and node settings under `nodes`"+orDrop, finding.FluxTakeover))
	}
	return findings
}

// handedOverLockdown refuses to hand a Flux with a lockdown over to a FluxInstance that has none.
func handedOverLockdown(s subject) finding.List {
	o := s.plan.Operator
	lost := plan.LockdownLostTo(o.Described, s.Cluster.Parts.Value)
	if lost == nil {
		return nil
	}
	return one(finding.FluxTakeover.
		Failf("the running Flux has restrictions for tenants, and the FluxInstance would remove them").With(lost...).
		Fixf("set cluster.multitenant: true in %s; to drop them on purpose, add --allow %s",
			o.File, finding.FluxTakeover))
}
