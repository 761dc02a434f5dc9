package rules

import (
	"errors"
	"net"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// Reachable checks that the cluster answered, and showed Flux's namespace.
func (Catalog) Reachable() Rule {
	return Rule{
		IDs: []finding.ID{finding.ClusterReachable},
		For: Install | Doctor | Rotate | Uninstall | Verify,
		Run: reachable,
	}
}

const waitFix = "if the cluster was just created, add --wait-for-cluster 5m"

func reachable(p *Pass) finding.List {
	var network *net.OpError
	switch err := p.Cluster.Err; {
	case err == nil && apierrors.IsForbidden(p.Install.Err):
		return one(finding.ClusterReachable.Failf("you are not allowed to read Flux's objects in namespace %s",
			p.Install.Namespace).
			With(p.Install.Err.Error()).
			Fixf("use a context whose user has this permission, or ask for a Role that grants it"))
	case err == nil && p.Install.Err != nil:
		return one(finding.ClusterReachable.Failf("Flux's objects could not be read from the cluster").
			With(p.Install.Err.Error()).Fixf("check the API server, and your login"))
	case err == nil:
		return nil
	case p.Cluster.Context == "":
		return one(finding.ClusterReachable.Failf("%v", err).
			Fixf("set KUBECONFIG, or choose a cluster with --kubeconfig and --context"))
	case errors.As(err, &network):
		return one(finding.ClusterReachable.Failf("context %s cannot be reached", p.Cluster.Context).With(err.Error()).
			Fixf("check the context and the network; %s", waitFix))
	default:
		return one(finding.ClusterReachable.Failf("context %s does not work", p.Cluster.Context).With(err.Error()).
			Fixf("check its address, certificate and login; %s", waitFix))
	}
}
