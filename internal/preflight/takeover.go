package preflight

import (
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/kube"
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

// takeover refuses a run that something would undo, or that would take a user's workload from Helm.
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
	if t.Instance != nil {
		patches, _, _ := unstructured.NestedSlice(t.Instance.Object, "spec", "kustomize", "patches")
		if len(patches) > 0 {
			findings = append(findings, finding.FluxTakeover.
				Warnf("the FluxInstance has patches, and those for the controllers are not carried over").
				Fixf("copy the ones that you need to `patches` in the config; the backup file contains them"))
		}
	}
	return findings
}
