package model

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Charts renders a release with no cluster, as chart.Previewer does.
type Charts interface {
	Preview(context.Context, chart.Release, chart.Cluster) (*chart.Preview, error)
}

const (
	// maxRounds limits how deep charts may bring HelmReleases, or CRDs that change what other charts make.
	maxRounds = 5
	// downloads is the number of releases that are fetched or rendered at once.
	downloads = 8
)

// WithCharts returns the Tree with the objects of its HelmReleases, in Releases. The Tree may be nil.
//
// helm-controller tries again until a release works, so each chart is rendered for a cluster that has all CRDs.
func (t *Tree) WithCharts(ctx context.Context, charts Charts) (*Tree, error) {
	if t == nil || charts == nil {
		return t, nil
	}
	next, result := *t, *t.Result
	next.Result = &result
	cluster := chart.Cluster{Kubernetes: flux.ReleaseOf(t.Flux.NewestOrDefault()).Kubernetes.Last()}
	for range maxRounds {
		releases, apis := next.helmReleases(), next.servedAPIs()
		if len(releases) == len(result.Releases) && (len(releases) == 0 || slices.Equal(apis, cluster.APIs)) {
			break
		}
		cluster.APIs = apis
		r := next.newRenderer(charts, cluster)
		var group errgroup.Group
		group.SetLimit(downloads)
		for i := range releases {
			group.Go(func() error { return r.render(ctx, &releases[i]) })
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		result.Releases = releases
		next.placeInNamespaces()
	}
	return &next, nil
}

// helmReleases returns an empty Rendering for each HelmRelease of the builds, and of the charts so far.
func (t *Tree) helmReleases() (releases []scan.Rendering) {
	seen := map[scan.Ref]bool{}
	add := func(in scan.Ref, objects []scan.Object) {
		for _, o := range objects {
			if release, isRelease := scan.AsRelease(o); isRelease && !seen[o.Ref()] {
				seen[o.Ref()] = true
				releases = append(releases, scan.Rendering{Release: release, In: in})
			}
		}
	}
	for _, b := range t.Builds() {
		add(b.Ref(), b.Objects)
	}
	for _, r := range t.Releases {
		add(r.In, r.Objects)
	}
	return releases
}

func (t *Tree) servedAPIs() (apis []string) {
	for _, crds := range t.Definitions() {
		apis = append(apis, chart.APIsOf(scan.Plain(crds))...)
	}
	return slices.Compact(slices.Sorted(slices.Values(apis)))
}

// placeInNamespaces gives each object of a chart the namespace that it gets in the cluster.
func (t *Tree) placeInNamespaces() {
	definitions := t.Definitions()
	for _, r := range t.Releases {
		for _, o := range slices.Concat(r.Objects, r.Hooks) {
			switch {
			case !definitions.MayBeNamespaced(o):
				o.SetNamespace("")
			case o.GetNamespace() == "":
				o.SetNamespace(r.TargetNamespace())
			}
		}
	}
}

// ChartObjects returns the CRDs and the objects of every chart that was rendered. The Tree may be nil.
func (t *Tree) ChartObjects() (objects []scan.Object) {
	if t == nil {
		return nil
	}
	for _, r := range t.Releases {
		objects = append(append(objects, r.CRDs...), r.Objects...)
	}
	return objects
}
