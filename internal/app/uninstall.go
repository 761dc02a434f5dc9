package app

import (
	"context"
	"errors"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/teardown"
)

// Uninstall removes Flux and its credential, and leaves every workload.
func (a *App) Uninstall(ctx context.Context, options teardown.Options, dryRun bool) error {
	f, err := a.gather(ctx, facts.Request{})
	if err != nil {
		return err
	}
	a.showTarget(f, "")
	if err := a.judge(ctx, preflight.Uninstall(f)); err != nil {
		return err
	}
	p, err := teardown.Make(ctx, f, options)
	if err != nil {
		return err
	}
	if err := a.judge(ctx, p.Findings.Waive(a.Config.Allow)); err != nil {
		return err
	}

	switch a.Out.Teardown(p, dryRun); {
	case p.Empty():
		a.Out.Conclude("There is nothing to remove.")
		return nil
	case dryRun:
		a.Out.Conclude("This was a dry run. Nothing was changed.")
		return nil
	}
	if err := a.confirm(ctx, "Remove Flux from cluster "+f.Cluster.Context+"?", config.Errorf("there is no terminal to ask on: add --yes")); err != nil {
		return err
	}
	err = f.Kube.Hold(ctx, cluster.InstallLease(), a.Config.Timeout, a.progress(), func(ctx context.Context, waited bool) error {
		if waited && f.Refresh(ctx) == nil && p.Outdated(f) {
			return errors.New("another run has changed Flux since this plan was made; run again")
		}
		return teardown.Run(ctx, f, p)
	})
	if err == nil {
		a.Out.Conclude("Flux is gone. What it applied is still there.")
	} else if !f.Target.Repo.IsZero() {
		// Once the sync objects are gone, the cluster no longer says which repository has its key.
		a.progress().Notef("to finish, run again with --repo %s --branch %s --path %s", f.Target.Repo, f.Target.Branch, f.Target.Path)
	}
	return err
}
