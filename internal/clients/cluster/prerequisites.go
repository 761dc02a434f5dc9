package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// SharedConfig returns a config for a library that makes its own clients. They share this client's login and retries.
func (c *Client) SharedConfig() *rest.Config {
	return &rest.Config{
		Host: c.config.Host, Transport: c.http.Transport, QPS: c.config.QPS, Burst: c.config.Burst,
		WarningHandlerWithContext: rest.NoWarnings{},
	}
}

// ApplyStaged applies any objects as kustomize-controller does: first the CRDs and Namespaces, and the rest once
// the cluster serves those.
func (c *Client) ApplyStaged(ctx context.Context, objects []*unstructured.Unstructured) error {
	rest := slices.DeleteFunc(slices.Clone(objects), ssautils.IsClusterDefinition)
	definitions := slices.DeleteFunc(slices.Clone(objects), func(o *unstructured.Unstructured) bool {
		return !ssautils.IsClusterDefinition(o)
	})
	if err := c.applyAll(ctx, definitions); err != nil {
		return err
	}
	if err := c.AwaitHealthy(ctx, definitions); err != nil {
		return err
	}
	return c.applyAll(ctx, rest)
}

// AwaitHealthy waits until each object passes the health check that Flux uses.
func (c *Client) AwaitHealthy(ctx context.Context, objects []*unstructured.Unstructured) error {
	return c.AwaitEach(ctx, objects, func(live *unstructured.Unstructured) bool {
		health, err := status.Compute(live)
		return err == nil && health.Status == status.CurrentStatus
	})
}

// AwaitEach waits until each object exists and is accepted. It polls, since their kinds may not be served yet.
func (c *Client) AwaitEach(
	ctx context.Context, objects []*unstructured.Unstructured, accept func(live *unstructured.Unstructured) bool,
) error {
	for _, object := range objects {
		err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			live, err := c.Live(ctx, object)
			return live != nil && accept(live), err
		})
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", ssautils.FmtUnstructured(object), err)
		}
	}
	return nil
}
