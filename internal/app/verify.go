package app

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// Verify proves that a running Flux syncs, whoever installed it. A wave that fails stops the next.
func (a *App) Verify(ctx context.Context) error {
	all := a.fleet()
	for _, wave := range all.waves() {
		if !wave.finish(ctx, (*member).verify) {
			break
		}
	}
	return all.end(ctx)
}

func (a *App) verify(ctx context.Context) error {
	passive := a.Config.Probe == config.PassiveProbe
	f, err := a.gather(ctx, facts.Request{SyncOnly: true, Offline: passive})
	if err != nil {
		return err
	}
	a.showTarget(f, "")
	if err := a.judge(ctx, preflight.Reachable(f)); err != nil {
		return err
	}
	// To a smoke test, a Flux that is absent or suspended is one that does not sync.
	if broken := preflight.Running(f).Failures(); len(broken) > 0 && broken[0].ID == finding.SyncTarget {
		return broken.Err()
	} else if len(broken) > 0 {
		return &finding.NotSyncing{Cause: broken[0]}
	}
	if !passive && f.Install.FromGit() {
		a.Out.Findings(preflight.Repository(f).Failures()) // the probe's refusal follows, with the way out
	}

	result, err := verify.Run(ctx, f, f.Repo.Head.Value)
	if a.showProbe(result, err); err != nil || !a.Config.All {
		return err
	}
	return a.showTree(ctx, f)
}
