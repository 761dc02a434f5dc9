package app

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Rotate replaces the cluster's credential, or its age key. The old one is removed once the new one has worked.
func (a *App) Rotate(ctx context.Context, dryRun bool) error {
	makePlan := func(j *job, ctx context.Context) error { return j.planRotation(ctx, dryRun) }
	j := &job{App: a, command: command{makePlan: makePlan, rotates: true, finish: (*job).prove}}
	if a.Config.RotateSOPS {
		j.command = command{review: (*job).proposeAlone, finish: (*job).concludeRekey}
		j.makePlan = func(j *job, ctx context.Context) error { return j.planRekey(ctx, dryRun) }
	}
	if dryRun {
		if err := j.prepare(ctx); err != nil {
			return err
		}
		a.Out.Conclude("This was a dry run. Nothing was changed.")
		return nil
	}
	return j.run(ctx)
}

func (j *job) planRotation(ctx context.Context, dryRun bool) (err error) {
	j.observed, err = j.observe(ctx, observe.Request{})
	if err != nil {
		return err
	}
	s := j.observed.State
	p, err := plan.ForRotate(ctx, j.Config, s, j.Backend.Server(j.observed))
	if err != nil {
		return err
	}
	if err := j.check(ctx, p, "", preflight.Rotate(j.Config, s, p)); err != nil {
		return err
	}
	j.Out.Plan(p, dryRun)
	return nil
}

func (j *job) planRekey(ctx context.Context, dryRun bool) (err error) {
	if j.observed, err = j.observe(ctx, observe.Request{}); err != nil {
		return err
	}
	s := j.observed.State
	p, err := plan.ForRekey(ctx, j.Config, s, j.Backend.Server(j.observed))
	if err != nil {
		return err
	}
	if k := p.Rekey; k != nil {
		j.Out.Hide([]secret.Value{k.Old.Text, k.New.Text})
	}
	if err := j.check(ctx, p, "", preflight.Rekey(j.Config, s, p)); err != nil {
		return err
	}
	j.Out.Plan(p, dryRun)
	return nil
}

func (j *job) concludeRekey(context.Context, *step.Run) error {
	j.Out.Conclude("Nothing to change.")
	if j.plan.Rekey != nil {
		j.Out.Conclude("Flux decrypts with the key in %s, and the cluster no longer has the old one. Keep that file safe.",
			j.Config.AgeKeyFile)
	}
	return nil
}
