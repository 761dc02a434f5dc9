package cluster

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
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

// atServedVersion calls do with a resource. If that is one of Flux's and the API server does not find it, do is
// called with the other versions of its group: an older or newer Flux serves the same fields under another version.
func (c *Client) atServedVersion(
	ctx context.Context, resource schema.GroupVersionResource, do func(schema.GroupVersionResource) error,
) error {
	err := do(resource)
	if !apierrors.IsNotFound(err) || !strings.HasSuffix(resource.Group, ".fluxcd.io") {
		return err
	}
	var group metav1.APIGroup
	answer := c.typed.Discovery().RESTClient().Get().AbsPath("/apis", resource.Group).Do(ctx)
	if err := answer.Into(&group); err != nil {
		return err
	}
	for _, v := range group.Versions {
		if v.Version != resource.Version && apierrors.IsNotFound(err) {
			err = do(resource.GroupResource().WithVersion(v.Version))
		}
	}
	return err
}
