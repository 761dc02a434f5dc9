package cluster

import (
	"context"
	"fmt"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Request is one request that a controller reconcile an object now.
type Request struct {
	Token string
	// ResourceVersion is the object's, just after the request was written.
	ResourceVersion string
}

// Reconcile asks for a fresh fetch or apply of a Flux object.
func (c *Client) Reconcile(ctx context.Context, kind string, key types.NamespacedName) (Request, error) {
	token := time.Now().Format(time.RFC3339Nano)
	version, err := c.merge(ctx, kind, key,
		fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, fluxmeta.ReconcileRequestAnnotation, token))
	return Request{Token: token, ResourceVersion: version}, err
}

// Suspend suspends a Kustomization, in a way that kube.SuspendedByFluxstrap recognises.
func (c *Client) Suspend(ctx context.Context, key types.NamespacedName) error {
	_, err := c.merge(ctx, kustomizev1.KustomizationKind, key,
		`{"metadata":{"annotations":{"`+kube.SuspendedAnnotation+`":"true"}},"spec":{"suspend":true}}`)
	return err
}

// Resume undoes Suspend.
func (c *Client) Resume(ctx context.Context, key types.NamespacedName) error {
	_, err := c.merge(ctx, kustomizev1.KustomizationKind, key,
		`{"metadata":{"annotations":{"`+kube.SuspendedAnnotation+`":null}},"spec":{"suspend":null}}`)
	return err
}

func (c *Client) merge(
	ctx context.Context, kind string, key types.NamespacedName, patch string,
) (resourceVersion string, err error) {
	options := metav1.PatchOptions{FieldManager: kube.Manager}
	var patched *unstructured.Unstructured
	err = c.atServedVersion(ctx, FluxResource(kind), func(served schema.GroupVersionResource) (err error) {
		resource := c.dynamic.Resource(served).Namespace(key.Namespace)
		patched, err = resource.Patch(ctx, key.Name, types.MergePatchType, []byte(patch), options)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("patching %s %s: %w", kind, key, err)
	}
	return patched.GetResourceVersion(), nil
}
