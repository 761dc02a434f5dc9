package facts

import (
	"context"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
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

// platform returns the platform whose rules Flux's pods must be patched for; empty for none that was seen.
func platform(ctx context.Context, kube *cluster.Client, autoscaler string) config.Platform {
	if scc, _ := cluster.Get[apiextensionsv1.CustomResourceDefinition](ctx, kube, "", "securitycontextconstraints.security.openshift.io"); scc != nil {
		return config.OpenShift
	}
	if autoscaler != fargate {
		return ""
	}
	ordinary := cluster.Selection{Resource: cluster.Resource("", "nodes"), Labels: "eks.amazonaws.com/compute-type!=fargate"}
	if nodes, err := cluster.List[metav1.PartialObjectMetadata](ctx, kube, ordinary); err == nil && len(nodes) == 0 {
		return config.Fargate
	}
	return ""
}
