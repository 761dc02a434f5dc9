package app

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

// Rotate replaces the cluster's credential: new one in, proven, old one out.
func (a *App) Rotate(ctx context.Context) error {
	f, p, err := a.planRotation(ctx)
	if err != nil {
		return err
	}
	return a.carryOut(ctx, f, p, a.planRotation)
}

func (a *App) planRotation(ctx context.Context) (*facts.Facts, *plan.Plan, error) {
	f, err := a.gather(ctx, facts.Request{})
	if err != nil {
		return nil, nil, err
	}
	p, err := plan.Rotation(ctx, f)
	if err != nil {
		return nil, nil, err
	}
	if p.Root != nil {
		p.Ask(ctx, f, append(p.Rights(), diagnose.Rights(p.Root)...))
	}
	a.showTarget(f, "")
	if err := a.judge(ctx, preflight.Rotate(f, p)); err != nil {
		return nil, nil, err
	}
	a.Out.Plan(p, false)
	return f, p, nil
}
