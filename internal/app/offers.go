package app

import (
	"cmp"
	"context"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// Profiles shows each profile and size against this cluster and repository.
func (a *App) Profiles(ctx context.Context) error {
	a.Config.Sizing = config.Sizing{Profile: config.Full, Size: config.DefaultSize, Platform: a.Config.Platform}
	f, p, err := a.sketch(ctx)
	if err != nil {
		return err
	}
	var needs *sizing.Needs
	if f.Repo.Head.Err == nil {
		needs = new(p.Needs())
	}
	a.showTarget(f, p.Components.Version)
	a.Out.Profiles(p.Offers(f), needs)
	return nil
}

// Images lists what a closed network must mirror. It needs neither the cluster nor the repository, but heeds both.
func (a *App) Images(ctx context.Context) error {
	f, p, err := a.sketch(ctx)
	if err == nil {
		a.Out.Images(p.Images(f))
	}
	return err
}

// sketch plans with no checks. It fails only if it comes to no controllers.
func (a *App) sketch(ctx context.Context) (*facts.Facts, *plan.Plan, error) {
	f, err := a.gather(ctx, facts.Request{})
	if err != nil {
		return nil, nil, err
	}
	p, err := plan.Make(ctx, f)
	if err == nil && len(p.Workloads(f, p.Choice)) == 0 {
		err = cmp.Or(p.Findings.Err(), finding.Refuse(finding.BuildRoot.Failf("Flux's folder does not build").Fixf("fluxstrap preflight says why")))
	}
	return f, p, err
}
