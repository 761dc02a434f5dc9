package rules

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// ControlPlane finds a scheduler or a controller manager that has stopped.
func (Catalog) ControlPlane() Rule {
	return Rule{
		IDs:   []finding.ID{finding.ClusterControlPlane},
		For:   Install | Doctor,
		Needs: Cluster,
		Run:   controlPlane,
	}
}

// abandonedAfter is the age from which a Lease may just as well be left from a time when leader election was on.
const abandonedAfter = time.Hour

func controlPlane(p *Pass) (findings finding.List) {
	status := finding.Warn
	if makesPods(p) {
		status = finding.Fail
	}
	var hidden []string
	for _, name := range slices.Sorted(maps.Keys(p.Cluster.ControlPlane)) {
		leader := p.Cluster.ControlPlane[name]
		silent := leader.Silent.Round(time.Second)
		switch {
		case !leader.Known():
			hidden = append(hidden, name)
		case leader.Alive():
		case silent > abandonedAfter:
			findings = append(findings, finding.ClusterControlPlane.
				Warnf("%s may not be running: its Lease was last renewed %s ago", name, silent).
				Fixf("if it runs without leader election, delete the old Lease kube-system/%s", name))
		default:
			findings = append(findings, finding.ClusterControlPlane.Isf(status, "%s is not running, "+
				"so no pod would start: its Lease was last renewed %s ago", name, silent).
				Fixf("repair the control plane first"))
		}
	}
	if hidden != nil && makesPods(p) {
		findings = append(findings,
			finding.ClusterControlPlane.Unknownf("there is no Lease that shows whether %s is running",
				strings.Join(hidden, " or ")))
	}
	return findings
}
