// Package bootstrap lets flux2's bootstrap.Run drive the steps of a plan, phase by phase.
//
// bootstrap.Run sets the order of the phases, and nothing else. Upstream's own reconcilers are not used:
// they push twice, trust a Secret because it exists, and poll for one exact commit.
package bootstrap

import (
	"cmp"
	"context"
	"time"

	fluxbootstrap "github.com/fluxcd/flux2/v2/pkg/bootstrap"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"

	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Run carries out the steps, and returns once Flux has fetched, applied and rolled out.
func Run(ctx context.Context, run *step.Run, steps step.List) error {
	r := &reconciler{run: run, steps: steps}
	// The options are empty because the steps contain what was generated from them.
	err := fluxbootstrap.Run(ctx, r, "", install.Options{}, sourcesecret.Options{}, sync.Options{}, 0, run.Timeout)
	r.err = cmp.Or(r.err, err)
	return r.do(ctx, step.Cleanup)
}

type reconciler struct {
	run   *step.Run
	steps step.List
	// err is the first failure. bootstrap.Run asks for every report even after one has failed, and flattens
	// their errors.
	err error
}

var _ fluxbootstrap.ReconcilerWithSyncCheck = (*reconciler)(nil)

func (r *reconciler) do(ctx context.Context, phase step.Phase) error {
	if r.err == nil {
		r.err = r.run.Do(ctx, r.steps.In(phase)...)
	}
	return r.err
}

func (r *reconciler) ReconcileRepository(ctx context.Context) error {
	return r.do(ctx, step.Repository)
}

func (r *reconciler) ReconcileComponents(
	ctx context.Context, _ string, _ install.Options, _ sourcesecret.Options,
) error {
	return r.do(ctx, step.Components)
}

func (r *reconciler) ReconcileSourceSecret(ctx context.Context, _ sourcesecret.Options) error {
	return r.do(ctx, step.Secret)
}

func (r *reconciler) ReconcileSyncConfig(ctx context.Context, _ sync.Options) error {
	return r.do(ctx, step.Sync)
}

func (r *reconciler) ReportGitRepoHealth(ctx context.Context, _ sync.Options, _, _ time.Duration) error {
	return r.do(ctx, step.Fetch)
}

func (r *reconciler) ReportKustomizationHealth(ctx context.Context, _ sync.Options, _, _ time.Duration) error {
	return r.do(ctx, step.Apply)
}

func (r *reconciler) ReportComponentsHealth(ctx context.Context, _ install.Options, _ time.Duration) error {
	return r.do(ctx, step.Rollout)
}
