package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Apply applies objects server-side. Deployments go last: a controller that starts before its CRDs are served exits.
func (c *Client) Apply(ctx context.Context, objects []*unstructured.Unstructured) error {
	var crds, namespaces, deployments, others []*unstructured.Unstructured
	for _, object := range objects {
		switch {
		case ssautils.IsCRD(object):
			crds = append(crds, object)
		case ssautils.IsNamespace(object):
			namespaces = append(namespaces, object)
		case object.GetKind() == "Deployment":
			deployments = append(deployments, object)
		default:
			others = append(others, object)
		}
	}
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := c.applyAll(both, crds); err != nil || len(crds) == 0 {
			return err
		}
		return c.awaitEstablished(both, len(crds))
	})
	group.Go(func() error {
		if err := c.applyAll(both, namespaces); err != nil {
			return err
		}
		return c.applyAll(both, others)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return c.applyAll(ctx, deployments)
}

func (c *Client) applyAll(ctx context.Context, objects []*unstructured.Unstructured) error {
	return kube.ForEach(objects, func(_ int, object *unstructured.Unstructured) error { return c.apply(ctx, object) })
}

func (c *Client) apply(ctx context.Context, object *unstructured.Unstructured) error {
	// Discovery learns of a new CRD a moment after it is established.
	err := retry.OnError(wait.Backoff{Steps: 8, Duration: 50 * time.Millisecond, Factor: 2}, meta.IsNoMatchError,
		func() error {
			return c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()),
				client.FieldOwner(kube.ManagerFor(object)), client.ForceOwnership)
		})
	if err != nil {
		return fmt.Errorf("applying %s: %w", ssautils.FmtUnstructured(object), err)
	}
	return nil
}

// awaitEstablished waits until the cluster has at least so many of Flux's CRDs, and serves them all.
func (c *Client) awaitEstablished(ctx context.Context, count int) error {
	type definition struct { // without the schema, which is slow to convert
		Status apiextensionsv1.CustomResourceDefinitionStatus `json:"status"`
	}
	return Until(ctx, c, CRDs(kube.PartOfFlux), func(live []*definition) bool {
		return len(live) >= count && !slices.ContainsFunc(live, func(d *definition) bool {
			return !apihelpers.IsCRDConditionTrue(&apiextensionsv1.CustomResourceDefinition{Status: d.Status},
				apiextensionsv1.Established)
		})
	})
}

// DryRun returns the object as it would be after an apply, or the reason why the server would reject it.
func (c *Client) DryRun(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	result, owner := object.DeepCopy(), client.FieldOwner(kube.ManagerFor(object))
	configuration := client.ApplyConfigurationFromUnstructured(result)
	if err := c.Client.Apply(ctx, configuration, owner, client.ForceOwnership, client.DryRunAll); err != nil {
		return nil, err
	}
	return result, nil
}
