package app

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/observe"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

// Rotate replaces the cluster's credential. The old one is removed once the new one has worked.
func (a *App) Rotate(ctx context.Context) error {
	j := &job{App: a, command: command{makePlan: (*job).planRotation, finish: (*job).prove}}
	return j.run(ctx)
}

func (j *job) planRotation(ctx context.Context) (err error) {
	j.observed, err = j.observe(ctx, observe.Request{})
	if err != nil {
		return err
	}
	s := j.observed.State
	p, err := plan.ForRotate(ctx, j.Config, s, j.observed)
	if err != nil {
		return err
	}
	if err := j.check(ctx, p, "", preflight.Rotate(j.Config, s, p)); err != nil {
		return err
	}
	j.Out.Plan(p, false)
	return nil
}
