package app

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// Doctor names what is wrong with an install. It writes nothing but the bundle, if a file is named for one.
// It takes all waves at once: the trouble of one should not hide that of the next.
func (a *App) Doctor(ctx context.Context, bundle string) error {
	if a.Config.Fleet == nil {
		return a.examine(ctx, bundle)
	}
	f, bundles := a.fleet(), map[*job]string{}
	if folder, file := filepath.Split(bundle); file != "" {
		for _, m := range f.members {
			bundles[m.job] = folder + m.Name + "-" + file
		}
	}
	f.finish(ctx, func(j *job, ctx context.Context) error { return j.examine(ctx, bundles[j]) })
	return f.end(ctx)
}

func (a *App) examine(ctx context.Context, bundle string) error {
	ctx, cancel := context.WithCancel(ctx) // ends the watches
	defer cancel()
	o, err := a.observe(ctx, observe.Request{})
	if err != nil {
		return err
	}
	s := o.State
	a.showTarget(s, "")
	if err := a.judge(ctx, preflight.Reachable(s)); err != nil {
		return err
	}
	p, err := plan.ForDoctor(ctx, a.Config, s, a.Backend.Server(o))
	if err != nil {
		return err
	}
	a.hidePlannedSecrets(&p.Desired)

	root := s.Install.RootOrDefault()
	watcher := diagnose.Watch(ctx, o.Clients, root)
	watcher.Built = p.Tree
	now, err := watcher.State()
	if err != nil {
		return fmt.Errorf("watching Flux's namespace: %w", err)
	}
	var head string // the commit that the cluster should be at, if that is known
	if p.Tree != nil {
		head = p.Commit.Base.Commit()
	}
	findings := append(preflight.Doctor(a.Config, s, p), watcher.LocateRoot(diagnose.Examine(now, root, head))...)
	a.Out.Findings(findings)

	tree := watcher.TreeNow(ctx)
	a.Out.Tree(tree)
	status := finding.Warn
	if a.Config.All {
		status = finding.Fail
	}
	inTree := diagnose.Findings(tree.Beyond(root).Causes(), status)
	a.Out.Findings(inTree)
	findings = append(findings, inTree...)

	if bundle != "" {
		if err := a.Out.Bundle(bundle, now, watcher.Logs(ctx, now)); err != nil {
			return fmt.Errorf("saving the bundle: %w", err)
		}
		a.progress().Notef("saved %s; secrets are masked, but read it before you share it", bundle)
	}
	if failures := findings.Failures(); len(failures) > 0 {
		return &finding.NotSyncing{Cause: failures[0]}
	}
	a.Out.Conclude("Flux is healthy.")
	return context.Cause(ctx)
}
