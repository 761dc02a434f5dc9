package app

import (
	"cmp"
	"context"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/observe"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Profiles shows each profile and size against this cluster and repository.
func (a *App) Profiles(ctx context.Context) error {
	a.Config.Sizing = config.Sizing{Profile: config.Full, Size: config.DefaultSize, Platform: a.Config.Platform}
	s, p, err := a.sketch(ctx, plan.ForSizing)
	if err != nil {
		return err
	}
	var needs *sizing.Needs
	if s.Repo.Head.Err == nil {
		needs = new(p.Needs())
	}
	a.showTarget(s, p.Components.Version)
	a.Out.Profiles(p.Offers(s), needs)
	return nil
}

// Images lists what a closed network must mirror. It needs neither the cluster nor the repository, but uses both if it can.
func (a *App) Images(ctx context.Context) error {
	s, p, err := a.sketch(ctx, plan.ForImages)
	if err != nil {
		return err
	}
	a.hidePlannedSecrets(p)
	ofPrerequisites, err := p.PrerequisiteImages()
	if err != nil {
		return err
	}
	if p.Operator != nil {
		a.progress().Notef("Flux's own images are not listed, because the Flux Operator chooses them; " +
			"they are in status.components of a FluxInstance that runs")
	}
	a.Out.Images(append(ofPrerequisites, p.Images(s)...))
	return nil
}

// sketch plans with no checks. It fails only if it comes to no controllers.
func (a *App) sketch(
	ctx context.Context, planner func(context.Context, *config.Config, *state.State, plan.Reader) (*plan.Plan, error),
) (*state.State, *plan.Plan, error) {
	o, err := a.observe(ctx, observe.Request{})
	if err != nil {
		return nil, nil, err
	}
	p, err := planner(ctx, a.Config, o.State, o)
	if err == nil && len(p.Workloads(o.State, p.Choice)) == 0 {
		err = cmp.Or(p.Findings.Err(), finding.Refuse(finding.BuildRoot.Failf("Flux's folder does not build").
			Fixf("run fluxstrap preflight to see the error")))
	}
	return o.State, p, err
}
