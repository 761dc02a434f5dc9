package app

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/report"
)

// Install installs, adopts, restores, repairs or upgrades Flux, and proves that it syncs.
// Every cluster is checked before any is changed, and a wave that fails stops the next.
func (a *App) Install(ctx context.Context) error {
	all := a.fleet()
	if !all.check(ctx, (*member).planInstall) {
		return all.end(ctx)
	}
	if err := a.consent(ctx, all); err != nil {
		return err
	}
	// With SSH alone, nothing can be known of the repository until a key opens it.
	if locked := all.where((*member).lockedOut); len(locked) > 0 && (!locked.each(ctx, (*member).admit) || !all.agree()) {
		return all.end(ctx)
	}
	for i, wave := range all.waves() {
		if i > 0 && !wave.each(ctx, (*member).planInstall) { // time has passed
			break
		}
		if !a.review(ctx, wave, all) || !wave.install(ctx) {
			break
		}
	}
	return all.end(ctx)
}

func (f fleet) install(ctx context.Context) bool {
	install := func(m *member, ctx context.Context) error { return m.carryOut(ctx, m.planInstall) }
	// Only one can create a repository, and it alone may be new to the next.
	for len(f) > 1 && f[0].plan.CreateRepo {
		if !f[:1].finish(ctx, install) || !f[1:].each(ctx, (*member).planInstall) {
			return false
		}
		f = f[1:]
	}
	return f.finish(ctx, install)
}

// DryRun is Install, stopped after the checks. With exitCode it fails if there is anything to change.
func (a *App) DryRun(ctx context.Context, exitCode bool) error {
	all := a.fleet()
	all.check(ctx, func(m *member, ctx context.Context) error { return m.planFor(ctx, true) })
	all.where(func(m *member) bool { return m.err == nil }).finish(ctx, func(m *member, _ context.Context) error {
		if m.plan.Empty() {
			m.Out.Conclude("Nothing to change.")
			return nil
		}
		if m.Out.Conclude("This was a dry run. Nothing was changed."); exitCode {
			return report.ErrChanges
		}
		return nil
	})
	return all.end(ctx)
}
