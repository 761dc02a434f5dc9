package rules

import "github.com/fluxstrap/fluxstrap/internal/base/finding"

// FailedReads stops a run whose plan would take what it could not read for something that is not there.
func (Catalog) FailedReads() Rule {
	return Rule{
		IDs:   []finding.ID{finding.ClusterReachable},
		For:   Install | Rotate | Uninstall,
		Needs: Cluster,
		Run:   failedReads,
	}
}

func failedReads(p *Pass) finding.List {
	var lines []string
	for _, err := range p.Plan.FailedReads {
		lines = append(lines, err.Error())
	}
	if lines == nil {
		return nil
	}
	return one(finding.ClusterReachable.Isf(p.MissingAccess, "some of the cluster's objects could not be read").
		With(finding.First(5, unique(lines))...).
		Fixf("run again; if it fails again, check the API server and your permissions"))
}
