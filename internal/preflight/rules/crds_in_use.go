package rules

import (
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// CRDsInUse refuses to remove a controller that still has objects, because they would be deleted with its CRDs.
func (Catalog) CRDsInUse() Rule {
	return Rule{IDs: []finding.ID{finding.CRDInUse}, For: Install, Needs: Cluster, Run: crdsInUse}
}

func crdsInUse(p *Pass) finding.List {
	if len(p.Plan.Dropped) == 0 {
		return nil
	}
	const fix = "keep the controller, or delete these objects first, while it still runs"
	if err := p.Cluster.Objects.Err; err != nil {
		return one(finding.CRDInUse.Failf("cannot check whether removing %s would delete objects: %v",
			flux.Short(p.Plan.Dropped), err).Fixf(fix))
	}
	var lost []string
	for _, o := range p.Cluster.Objects.Value {
		if kind, _ := flux.KindOf(o.GroupVersionKind().GroupKind()); slices.Contains(p.Plan.Dropped, kind.Owner) &&
			!kube.MadeByFluxstrap(o) {
			lost = append(lost, ssautils.FmtUnstructured(o))
		}
	}
	if lost == nil {
		return nil
	}
	return one(finding.CRDInUse.Failf("removing the controller %s would delete %s", flux.Short(p.Plan.Dropped),
		finding.Count(len(lost), "object")).With(finding.First(10, lost)...).Fixf(fix))
}
