package chart

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// renderTimeout limits the templates of one release. docs/security.md states it.
const renderTimeout = time.Minute

// Previewer renders releases with no cluster to ask. It is safe for concurrent use, and renders equal releases once.
type Previewer struct {
	client *Client
	cores  *semaphore.Weighted
	// mentions has the APIs that a release's chart may ask for, and previews has a result for each set of those.
	mentions sync.Map
	previews once[*Preview]
}

// NewPreviewer returns a Previewer that takes charts from the repository, or else from a Cache.
func NewPreviewer(cache *Cache) *Previewer {
	return &Previewer{client: &Client{Cache: cache}, cores: semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))}
}

// Preview is what the files show of a release. It may be shared, and must not be changed.
type Preview struct {
	// Rendered is nil if the chart could not be loaded. After another error, it has only the chart's name and CRDs.
	*Rendered
	Err error
	// AsksCluster says that the result may be another in a real cluster, because the chart looks up objects,
	// or fails without an API that was not given.
	AsksCluster bool
	// Unused are the keys in spec.values that the chart does not read.
	Unused []UnusedKey
}

// Preview renders a release for a cluster. The error is for a failure that says nothing about the release.
func (p *Previewer) Preview(ctx context.Context, r Release, cluster Cluster) (*Preview, error) {
	key, err := p.keyOf(ctx, r, cluster)
	var chart *helmchart.Chart
	mentioned, seen := p.mentions.Load(key)
	if err == nil && !seen {
		if chart, err = p.client.load(ctx, r); err == nil {
			mentioned, _ = p.mentions.LoadOrStore(key, apisMentionedIn(chart, r.Values))
		}
	}
	if errors.Is(err, ErrCache) {
		return nil, err
	} else if err != nil {
		return &Preview{Err: err}, ctx.Err()
	}
	wanted := mentioned.([]string)
	all := slices.Concat(cluster.APIs, wanted)
	cluster.APIs = inGroupsOf(wanted, cluster.APIs) // so that another chart's CRDs do not make it render again
	return p.previews.get(fmt.Sprint(key, cluster.APIs), func() (*Preview, error) {
		if err := p.cores.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer p.cores.Release(1)
		return p.preview(ctx, r, chart, cluster, all), ctx.Err()
	})
}

// preview renders a release, whose chart is nil if it has not been loaded. If that fails, it tries with all APIs.
func (p *Previewer) preview(
	ctx context.Context, r Release, chart *helmchart.Chart, cluster Cluster, all []string,
) *Preview {
	out := p.render(ctx, r, chart, cluster)
	if out.Rendered != nil && out.Err != nil && !errors.Is(out.Err, flux.ErrLimit) {
		cluster.APIs = all
		if again := p.render(ctx, r, nil, cluster); again.Err == nil {
			out, again.AsksCluster = again, true
		}
	}
	if out.Err == nil {
		out.Unused = unusedKeys(out.Rendered, func(values map[string]any) *Rendered {
			fewer := r
			fewer.Values = values
			return p.render(ctx, fewer, nil, cluster).Rendered
		})
	}
	if out.Rendered != nil {
		out.loaded = nil // only an install needs it, and it is large
	}
	return out
}

// anyCommit stands for the commit in the version of a chart, so that a new commit alone is no change.
const anyCommit = "commit"

// render loads the chart if it is nil. Helm changes a chart that it renders, so none can be used twice.
func (p *Previewer) render(ctx context.Context, r Release, chart *helmchart.Chart, cluster Cluster) *Preview {
	if chart == nil {
		var err error
		if chart, err = p.client.load(ctx, r); err != nil {
			return &Preview{Err: err}
		}
	}
	chart.Metadata.KubeVersion = "" // the cluster's version is only a guess
	if err := addCommit(chart, r.Origin, anyCommit); err != nil {
		return &Preview{Err: err}
	}

	// A template cannot be interrupted. One that is too slow runs on until the process ends.
	done := make(chan *Preview, 1)
	go func() {
		out, cfg := &Preview{}, newDryRun()
		cfg.Capabilities, cfg.CustomTemplateFuncs = cluster.capabilities(), standIns(func() { out.AsksCluster = true })
		out.Rendered, out.Err = renderChart(ctx, cfg, r, chart)
		done <- out
	}()
	select {
	case out := <-done:
		return out
	case <-ctx.Done():
		return &Preview{Err: ctx.Err()}
	case <-time.After(renderTimeout):
		return &Preview{Err: fmt.Errorf("the chart %w: it takes more than a minute to render", flux.ErrLimit)}
	}
}

// keyOf returns a hash of everything that a release's objects depend on, except for the cluster's APIs.
func (p *Previewer) keyOf(ctx context.Context, r Release, cluster Cluster) (string, error) {
	o, sum := r.Origin, sha256.New()
	err := json.NewEncoder(sum).Encode([]any{
		r.Namespace, r.Name, r.Spec, r.Values, r.Gates, cluster.Kubernetes,
		o.URL, o.Chart, o.Version, o.Artifact, o.MediaType, o.ValuesFiles, o.IgnoreMissingValuesFiles,
	})
	if err == nil && o.Files != nil {
		var chart *helmchart.Chart
		if chart, err = p.client.load(ctx, r); err == nil {
			err = json.NewEncoder(sum).Encode(chart.Values)
			hashFiles(sum, chart)
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

func hashFiles(sum hash.Hash, chart *helmchart.Chart) {
	for _, file := range chart.Raw {
		_, _ = fmt.Fprintf(sum, "%q %d %s", file.Name, len(file.Data), file.Data) // a hash accepts every write
	}
	for _, dependency := range chart.Dependencies() {
		hashFiles(sum, dependency)
	}
}
