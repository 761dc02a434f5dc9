package cluster

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/flux"
)

// PartOfFlux selects, by label, what Flux's manifests hold.
const PartOfFlux = "app.kubernetes.io/part-of=flux"

// CRDs selects CustomResourceDefinitions.
func CRDs(labels string) Selection {
	return Selection{Resource: Resource("apiextensions.k8s.io", "customresourcedefinitions"), Labels: labels}
}

// Resource names a resource at version v1, which is that of nearly all that we read.
func Resource(group, plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}
}

// FluxResource names the resource of one of Flux's kinds, at the version that Flux 2.8 and 2.9 store.
func FluxResource(kind string) schema.GroupVersionResource {
	for _, k := range flux.Kinds() {
		if k.Kind != kind {
			continue
		}
		resource := Resource(k.Group, k.Plural)
		switch kind {
		case "HelmRelease":
			resource.Version = "v2"
		case "Alert", "Provider":
			resource.Version = "v1beta3"
		case "ArtifactGenerator":
			resource.Version = "v1beta1"
		}
		return resource
	}
	return schema.GroupVersionResource{}
}
