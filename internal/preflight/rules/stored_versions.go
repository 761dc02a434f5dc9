package rules

import (
	"fmt"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
)

// StoredVersions refuses a migration that would go back to an older API, or that would drop a field.
func (Catalog) StoredVersions() Rule {
	return Rule{IDs: []finding.ID{finding.CRDStoredVersions}, For: Install, Needs: Cluster, Run: storedVersions}
}

func storedVersions(p *Pass) (findings finding.List) {
	target := upgrade.APIsOf(p.Plan.CRDs())
	if p.Plan.Rollback != nil {
		return refuseLoss(p, lostByRollback(p, target))
	}
	var lost []string
	for _, m := range p.Plan.Upgrade.Migrations {
		stored, next := m.From().Version, upgrade.StorageVersion(m.Next)
		if m.Removes(stored) && upgrade.Newer(stored, next) {
			findings = append(findings, finding.CRDStoredVersions.
				Failf("%s stores its objects as %s, which Flux %s does not know", m.Live.Name, stored,
					p.Plan.Components.Version).
				Fixf("this is a downgrade: use --rollback, or specify the version of Flux that installed this CRD"))
		} else if stored != next {
			lost = append(lost, lostFields(target, m.Objects)...)
		}
	}
	return append(findings, refuseLoss(p, lost)...)
}

func refuseLoss(p *Pass, lost []string) finding.List {
	if lost == nil {
		return nil
	}
	return one(finding.CRDStoredVersions.
		Failf("objects in the cluster have fields that Flux %s lacks", p.Plan.Components.Version).
		With(finding.First(20, lost)...).Fixf("remove or replace these fields where the objects come from, and run again"))
}

// lostByRollback judges every object, because an earlier release may have fewer fields at the same API version.
func lostByRollback(p *Pass, earlier upgrade.APIs) (lines []string) {
	present := upgrade.APIsOf(p.Cluster.CRDs.Value)
	for _, o := range p.Cluster.Objects.Value {
		lost := slices.DeleteFunc(earlier.Lost(o), func(field string) bool { return present.IsDefault(o, field) })
		if len(lost) > 0 {
			lines = append(lines, ssautils.FmtUnstructured(o)+": "+strings.Join(lost, ", "))
		}
	}
	return lines
}

func lostFields(target upgrade.APIs, objects []*unstructured.Unstructured) (lines []string) {
	for _, o := range objects {
		converted, err := upgrade.ConvertFields(o)
		if err != nil {
			lines = append(lines, fmt.Sprintf("%s: %v", ssautils.FmtUnstructured(o), err))
		} else if fields := target.Lost(converted); fields != nil {
			lines = append(lines, ssautils.FmtUnstructured(o)+": "+strings.Join(fields, ", "))
		}
	}
	return lines
}
