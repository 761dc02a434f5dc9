package rules

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// LargeSize compares the memory limits of --size large with the nodes. The scheduler ignores limits, so a smaller
// node would run out of memory.
func (Catalog) LargeSize() Rule {
	return Rule{IDs: []finding.ID{finding.CapacityLimits}, For: Install, Needs: Cluster, Run: largeFits}
}

func largeFits(p *Pass) finding.List {
	if p.Plan.Choice.Size != config.Large || !makesPods(p) || p.Cluster.Capacity.Err != nil || p.Cluster.Autoscaler != "" {
		return nil
	}
	nodes := p.Plan.Pods.Place(p.Plan.Choice).Nodes
	for _, w := range newPods(p) {
		limit := w.Deployment.Spec.Template.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory]
		if !sizing.Holds(nodes, limit.Value()) {
			return one(finding.CapacityLimits.Failf("size large allows %s to use %s of memory, "+
				"which is more than any node has", w.Deployment.Name, &limit).
				Fixf("use --size default, or larger nodes"))
		}
	}
	return nil
}
