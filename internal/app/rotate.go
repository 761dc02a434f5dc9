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
	j := &job{App: a, command: command{rotates: "Git credential", finish: (*job).prove}}
	if a.Config.RotateSOPS {
		j.command = command{rotates: "age key", review: (*job).proposeAlone, finish: (*job).concludeRekey}
	}
	j.makePlan = func(j *job, ctx context.Context) error { return j.planRotation(ctx, dryRun) }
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
	makePlan, check := plan.ForRotate, preflight.Rotate
	if j.Config.RotateSOPS {
		makePlan, check = plan.ForRekey, preflight.Rekey
	}
	s := j.observed.State
	p, err := makePlan(ctx, j.Config, s, j.Backend.Server(j.observed))
	if err != nil {
		return err
	}
	if k := p.Rekey; k != nil {
		j.Out.Hide([]secret.Value{k.Old.Text, k.New.Text})
	}
	if err := j.check(ctx, p, "", check(j.Config, s, p)); err != nil {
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
