package cluster

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/flux"
)

// CRDs selects CustomResourceDefinitions.
func CRDs(labels string) Selection {
	return Selection{Resource: Resource("apiextensions.k8s.io", "customresourcedefinitions"), Labels: labels}
}

// Resource names a resource at version v1, which is that of nearly all that we read.
func Resource(group, plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}
}

// FluxResource names the resource of one of Flux's kinds.
func FluxResource(kind string) schema.GroupVersionResource {
	for _, k := range flux.Kinds() {
		if k.Kind == kind {
			return schema.GroupVersionResource{Group: k.Group, Version: k.Version(), Resource: k.Plural}
		}
	}
	return schema.GroupVersionResource{}
}
