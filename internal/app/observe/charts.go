package observe

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
)

// These methods implement prereq.Charts.

func (o *Observer) charts() *chart.Client {
	client := &chart.Client{CA: o.State.CA}
	if o.Clients.Kube != nil {
		client.Cluster = o.Clients.Kube.SharedConfig()
	}
	return client
}

// RenderChart fetches and renders a release's chart, as if the CRDs were installed.
func (o *Observer) RenderChart(
	ctx context.Context, release chart.Release, crds []*unstructured.Unstructured,
) (*chart.Rendered, error) {
	return o.charts().Render(ctx, release, crds)
}

// ReleaseState reads a release's history from Helm's storage.
func (o *Observer) ReleaseState(release *helmv2.HelmRelease) (chart.State, error) {
	return o.charts().State(release)
}

// FindArtifact returns nil if a registry has an artifact, and gives access to it.
func (o *Observer) FindArtifact(ctx context.Context, origin chart.Origin) error {
	return o.charts().FindArtifact(ctx, origin)
}
