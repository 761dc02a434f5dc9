package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fluxcd/pkg/ssa/utils"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Apply applies YAML documents on the server side, in order, as the field manager "lab". It is not recorded.
// An object may follow its own CRD.
func (c *Cluster) Apply(ctx context.Context, manifests string) error {
	objects, err := utils.ReadObjects(strings.NewReader(manifests))
	if err != nil {
		return fmt.Errorf("parse manifests: %w", err)
	}
	if len(objects) == 0 {
		return fmt.Errorf("no object with apiVersion, kind and name in %q", manifests)
	}
	for _, object := range objects {
		if object.GetNamespace() == "" {
			object.SetNamespace(metav1.NamespaceDefault) // The server drops it from a cluster-scoped object.
		}
		if err := c.applyOnceServed(ctx, object); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// applyOnceServed gives the kind of a new CRD some seconds to appear.
func (c *Cluster) applyOnceServed(ctx context.Context, object *unstructured.Unstructured) error {
	deadline := time.After(10 * time.Second)
	for {
		err := c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("lab"),
			client.ForceOwnership)
		if !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
			return err
		}
		select {
		case <-deadline:
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}
