package rules

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Immutable finds the changes that the API server rejects, because the object exists already.
func (Catalog) Immutable() Rule {
	return Rule{IDs: []finding.ID{finding.PlanImmutable}, For: Check, Needs: Tree, Run: immutable}
}

func immutable(p *Pass) (findings finding.List) {
	if p.Change == nil {
		return nil
	}
	for _, r := range p.Change.Rejections {
		fix := "restore the field; or give the object a new name; or let Flux delete it and create it again, " +
			"with the annotation kustomize.toolkit.fluxcd.io/force: enabled"
		switch {
		case impact.HoldsData(r.Ref().ID().GroupKind, r.Unstructured):
			fix = "restore the field; to change it, add an object with a new name, and copy the data. " +
				"With force, Flux would delete this one"
		case r.By.GroupKind.Kind == helmv2.HelmReleaseKind:
			fix = "restore the value that sets the field; or delete the object yourself, " +
				"so that the upgrade creates it again"
		case r.By.GroupKind.Kind == operator.ResourceSetKind:
			fix = "restore the field; or give the object a new name; or let the operator delete it and create it again, " +
				"with the annotation " + operator.ForceAnnotation + ": enabled"
		}
		at := p.Field(r.Object, r.Field)
		if r.By.GroupKind.Kind != kustomizev1.KustomizationKind { // the file has only the owner
			at.Line = p.Places.OfField(r.File, scan.RefOfID(r.By), "")
		}
		findings = append(findings, finding.PlanImmutable.
			Failf("%s of %s cannot be changed, so %s would fail", r.Field, nameOf(r.Object), ssautils.FmtObjMetadata(r.By)).
			At(at.File, at.Line).
			Fixf("%s. If the cluster has never accepted the old value, add --allow %s", fix, finding.PlanImmutable))
	}
	return findings
}
