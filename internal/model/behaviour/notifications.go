package behaviour

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

func gcrReceivers(c *cluster) (touched []Touched) {
	for _, o := range c.of("Receiver") {
		if o.Field("spec.type") != "gcr" {
			continue
		}
		switch keys := c.secretKeys(o, "spec.secretRef"); {
		case keys == nil:
			touched = append(touched, Touched{Object: o, Cause: "spec.secretRef", Note: "its Secret was not read", Unsure: true})
		case !slices.Contains(keys, "email") || !slices.Contains(keys, "audience"):
			touched = append(touched, Touched{Object: o, Cause: "spec.secretRef"})
		}
	}
	return touched
}

// blockedByWebhookPolicy finds the pods that post events from another namespace, and a receiver on another port.
func blockedByWebhookPolicy(c *cluster) (touched []Touched) {
	namespace := c.Tree.Root.Kustomization.Namespace
	policy := scan.Ref{Group: "networking.k8s.io", Kind: "NetworkPolicy", Namespace: namespace, Name: "allow-webhooks"}
	if _, found := c.byRef[policy]; !found {
		return nil
	}
	for _, o := range c.objects {
		pod, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "template", "spec", "containers")
		if o.GetNamespace() != namespace && pod != nil && strings.Contains(fmt.Sprint(pod), flux.Notification+"."+namespace) {
			touched = append(touched, Touched{Object: o, Note: "it posts events"})
		}
	}
	if address := c.Tree.Flux.Arguments(flux.Notification)["--receiverAddr"]; !strings.HasSuffix(address, ":9292") {
		touched = append(touched, c.controllersWith("--receiverAddr")...)
	}
	return touched
}

func withIgnoredSecretKeys(c *cluster) (touched []Touched) {
	for _, o := range c.of("Provider") {
		var ignored []string
		if !has(o, "spec.proxySecretRef") {
			ignored = append(ignored, "proxy")
		}
		if !has(o, "spec.certSecretRef") {
			ignored = append(ignored, "ca.crt", "caFile", "tls.crt", "certFile")
		}
		if o.Field("spec.type") == "azureeventhub" {
			ignored = append(ignored, "token")
		}
		keys := c.secretKeys(o, "spec.secretRef")
		if found := kube.Where(ignored, func(key string) bool { return slices.Contains(keys, key) }); len(found) > 0 {
			touched = append(touched, Touched{Object: o, Cause: "spec.secretRef", Note: strings.Join(found, ", ")})
		}
	}
	return touched
}
