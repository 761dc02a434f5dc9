package facts

import (
	"context"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
)

const fargate = "Fargate"

var corefileDomain = regexp.MustCompile(`(?m)^\s*kubernetes\s+([a-z0-9][a-z0-9.-]*[a-z0-9])\.?[\s{]`)

// domain returns the cluster's DNS domain, as CoreDNS is set up for it; empty if that cannot be seen.
func domain(ctx context.Context, kube *cluster.Client) string {
	coreDNS, _ := cluster.Get[corev1.ConfigMap](ctx, kube, metav1.NamespaceSystem, "coredns")
	if coreDNS == nil {
		return ""
	}
	if match := corefileDomain.FindStringSubmatch(coreDNS.Data["Corefile"]); match != nil {
		return match[1]
	}
	return ""
}

func openShift(ctx context.Context, kube *cluster.Client) bool {
	constraints, _ := cluster.Get[apiextensionsv1.CustomResourceDefinition](ctx, kube, "", "securitycontextconstraints.security.openshift.io")
	return constraints != nil
}

func onlyFargate(ctx context.Context, kube *cluster.Client) bool {
	ordinary := cluster.Selection{Resource: cluster.Resource("", "nodes"), Labels: "eks.amazonaws.com/compute-type!=fargate"}
	nodes, err := cluster.List[metav1.PartialObjectMetadata](ctx, kube, ordinary)
	return err == nil && len(nodes) == 0
}
