package observe

import (
	"cmp"
	"context"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

const fargateLabel = "eks.amazonaws.com/compute-type"

var corefileDomain = regexp.MustCompile(`(?m)^\s*kubernetes\s+([a-z0-9][a-z0-9.-]*[a-z0-9])\.?[\s{]`)

// domain returns the cluster's DNS domain, as CoreDNS is set up for it; empty if there is no CoreDNS.
func domain(ctx context.Context, api *cluster.Client) (string, error) {
	coreDNS, err := cluster.Get[corev1.ConfigMap](ctx, api, metav1.NamespaceSystem, "coredns")
	if coreDNS == nil {
		return "", err
	}
	if match := corefileDomain.FindStringSubmatch(coreDNS.Data["Corefile"]); match != nil {
		return match[1], nil
	}
	return "", nil
}

// platform recognises OpenShift by its API, and Fargate by a cluster that has no other kind of node.
func platform(ctx context.Context, api *cluster.Client) (config.Platform, error) {
	const constraints = "securitycontextconstraints.security.openshift.io"
	crd, err := cluster.Get[apiextensionsv1.CustomResourceDefinition](ctx, api, "", constraints)
	if crd != nil {
		return config.OpenShift, nil
	}
	fargate := list[metav1.PartialObjectMetadata](ctx, api, "nodes", "", fargateLabel+"=fargate")
	if len(fargate.Value) == 0 {
		return "", cmp.Or(err, fargate.Err)
	}
	others := list[metav1.PartialObjectMetadata](ctx, api, "nodes", "", fargateLabel+"!=fargate")
	if len(others.Value) > 0 || others.Err != nil {
		return "", others.Err
	}
	return config.Fargate, nil
}
