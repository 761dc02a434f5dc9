package rules

import (
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// KubernetesVersion compares the cluster with the versions of Kubernetes that its Flux supports.
func (Catalog) KubernetesVersion() Rule {
	return Rule{
		IDs:   []finding.ID{finding.ClusterVersion},
		For:   Install | Doctor,
		Needs: Cluster,
		Run:   kubernetesVersion,
	}
}

func kubernetesVersion(p *Pass) finding.List {
	running, version := p.Cluster.Version, p.Plan.Components.Version
	supported := flux.ReleaseOf(version).Kubernetes
	oldest, newest := supported.First, supported.Last()
	minor, floor := flux.Minor(running), fmt.Sprintf("v1.%d.0", supported.Oldest)
	if !flux.Has(version, flux.StableAPIs) {
		return nil
	}
	if minor == 34 { // Flux's installation guide excludes v1.34.0
		floor = "v1.34.1"
	}
	switch {
	case flux.Older(running, floor):
		// Flux may work there all the same, and `flux bootstrap` does not check the version.
		return one(finding.ClusterVersion.Warnf("Flux %s is not supported on Kubernetes %s", version, running).
			Fixf("upgrade the cluster to %s or later", floor))
	case minor < oldest || minor > newest:
		return one(finding.ClusterVersion.Warnf("Flux %s is tested on Kubernetes 1.%d to 1.%d, and this is %s", version,
			oldest, newest, running))
	}
	return one(finding.ClusterVersion.Passf("Kubernetes %s is supported by Flux %s", running, version))
}
