package app

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Uninstall removes Flux and its credential, and leaves every workload.
func (a *App) Uninstall(ctx context.Context, also plan.Removal, dryRun bool) error {
	j := &job{App: a, command: command{
		makePlan: func(j *job, ctx context.Context) error { return j.planUninstall(ctx, also, dryRun) },
		finish:   func(*job, context.Context, *step.Run) error { return nil },
	}}
	if err := j.prepare(ctx); err != nil {
		return err
	}
	switch {
	case j.plan.Empty():
		a.Out.Conclude("There is nothing to remove.")
		return nil
	case dryRun:
		a.Out.Conclude("This was a dry run. Nothing was changed.")
		return nil
	}

	s := j.observed.State
	err := j.run(ctx)
	switch {
	case err == nil && also.Namespace:
		a.Out.Conclude("Flux and everything in namespace %s were removed. Workloads in other namespaces still run.",
			s.Install.Namespace)
	case err == nil:
		a.Out.Conclude("Flux was removed. The workloads that it applied still run.")
	case len(j.kept) > 0 && !s.Target.Repo.IsZero():
		// Once the sync objects are gone, the cluster no longer says which repository has its key.
		t := s.Target
		a.progress().Notef("to finish, run the command again with --repo %s --branch %s --path %s", t.Repo, t.Branch, t.Path)
	}
	return err
}

func (j *job) planUninstall(ctx context.Context, also plan.Removal, dryRun bool) (err error) {
	j.observed, err = j.observe(ctx, observe.Request{})
	if err != nil {
		return err
	}
	s := j.observed.State
	p, err := plan.ForUninstall(ctx, j.Config, s, j.Backend.Server(j.observed), also)
	if err != nil {
		return err
	}
	if err := j.check(ctx, p, "", preflight.Uninstall(j.Config, s, p)); err != nil {
		return err
	}
	j.Out.Plan(p, dryRun)
	return nil
}
