package app

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/fluxstrap/fluxstrap/internal/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

// Doctor names what is wrong with an install. It writes nothing but the bundle, if a file is named for one.
// It takes all waves at once: the trouble of one should not hide that of the next.
func (a *App) Doctor(ctx context.Context, bundle string) error {
	all := a.fleet()
	all.finish(ctx, func(m *member, ctx context.Context) error {
		if folder, file := filepath.Split(bundle); file != "" && m.Name != "" {
			return m.examine(ctx, folder+m.Name+"-"+file)
		}
		return m.examine(ctx, bundle)
	})
	return all.end(ctx)
}

func (a *App) examine(ctx context.Context, bundle string) error {
	ctx, cancel := context.WithCancel(ctx) // ends the watches
	defer cancel()
	f, err := a.gather(ctx, facts.Request{})
	if err != nil {
		return err
	}
	a.showTarget(f, "")
	if err := a.judge(ctx, preflight.Reachable(f)); err != nil {
		return err
	}
	p, err := plan.Observe(ctx, f)
	if err != nil {
		return err
	}

	root := f.Install.RootOrDefault()
	watcher := diagnose.Watch(ctx, f, root)
	state, err := watcher.State()
	if err != nil {
		return fmt.Errorf("watching Flux's namespace: %w", err)
	}
	findings := append(preflight.Doctor(f, p), diagnose.Examine(state, root, p.Followed())...)
	a.Out.Findings(findings)

	tree := watcher.TreeNow(ctx)
	a.Out.Tree(tree)
	a.Out.Findings(diagnose.Findings(tree.Beyond(root).Causes(), finding.Warn))

	if bundle != "" {
		if err := a.Out.Bundle(bundle, state, watcher.Logs(ctx, state)); err != nil {
			return fmt.Errorf("saving the bundle: %w", err)
		}
		a.progress().Notef("saved %s; it is redacted, but read it before you share it", bundle)
	}
	if failures := findings.Failures(); len(failures) > 0 {
		return &finding.NotSyncing{Cause: failures[0]}
	}
	a.Out.Conclude("No check fails. To see a commit arrive, run fluxstrap verify.")
	return context.Cause(ctx)
}
