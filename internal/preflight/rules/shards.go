package rules

import (
	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Shards refuses to leave objects that no controller would ever look at again.
func (Catalog) Shards() Rule {
	return Rule{
		IDs:   []finding.ID{finding.FluxShardInUse},
		For:   Install,
		Needs: Cluster | Files,
		Run:   shardsInUse,
	}
}

func shardsInUse(p *Pass) (findings finding.List) {
	for _, shard := range flux.Without(p.Plan.Installed.Shards, p.Plan.Setup.Shards) {
		var orphans []string
		for _, o := range p.Cluster.Objects.Value {
			if o.GetLabels()[flux.ShardLabel] == shard {
				orphans = append(orphans, ssautils.FmtUnstructured(o))
			}
		}
		if orphans != nil {
			findings = append(findings, finding.FluxShardInUse.
				Failf("shard %s still has %s, which no controller would reconcile", shard, finding.Count(len(orphans), "object")).
				With(finding.First(10, orphans)...).
				Fixf("remove the label %s from them first, or move them to another shard", flux.ShardLabel))
		}
	}
	return findings
}
