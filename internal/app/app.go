// Package app holds the order of calls for each use of fluxstrap.
package app

import (
	"cmp"
	"context"
	"errors"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/report"
)

// App is one run of one command.
type App struct {
	Config *config.Config
	Access cluster.Access
	Out    *report.Printer
}

func (a *App) progress() finding.Progress { return a.Out.Progress }

// gather reads the facts, after waiting for a new cluster if asked to.
func (a *App) gather(ctx context.Context, request facts.Request) (*facts.Facts, error) {
	if patience := a.Config.WaitForCluster; patience > 0 {
		a.progress().Startf("waiting for the cluster")
		if err := facts.AwaitCluster(ctx, a.Access, patience); err != nil && ctx.Err() == nil {
			a.progress().Notef("the cluster is not ready after %s: %v", patience, err) // the checks say what that means
		}
	}
	a.progress().Startf("reading the cluster and the repository")
	request.Config, request.Access, request.Progress = a.Config, a.Access, a.progress()
	f, err := facts.Gather(ctx, request)
	return f, cmp.Or(context.Cause(ctx), err)
}

// showTarget shows the header. With no version given, it is that of the running controllers.
func (a *App) showTarget(f *facts.Facts, version string) {
	t := report.Target{Context: f.Cluster.Context, Kubernetes: f.Cluster.Server.Version, Namespace: f.Install.Namespace, Flux: version}
	if room := f.Cluster.Capacity; room.Value != nil && room.Err == nil {
		t.Nodes = new(room.Value.Nodes())
	}
	if !f.Target.Repo.IsZero() {
		t.Repository, t.Branch = f.Target.Repo.String(), f.Target.Branch
	}
	if f.Target.Path != "" {
		t.Path = render.Dotted(f.Target.Path)
	}
	if d := facts.Named(f.Install.Deployments, flux.Kustomize); d != nil {
		t.Flux = cmp.Or(t.Flux, d.Labels[manifestgen.VersionLabelKey])
	}
	a.Out.Target(t)
}

// judge shows findings, and refuses if any fails.
func (a *App) judge(ctx context.Context, findings finding.List) error {
	if err := context.Cause(ctx); err != nil { // what was cut short proves nothing
		return err
	}
	a.Out.Findings(findings)
	return findings.Err()
}

// showTree ends a run with the state of all that the root applies. Only with --all does that decide the outcome.
func (a *App) showTree(ctx context.Context, f *facts.Facts) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if a.Config.All {
		a.progress().Startf("waiting for every Kustomization and HelmRelease")
	}
	tree, err := diagnose.Watch(ctx, f, f.Install.Root).Tree(ctx, a.Config.All)
	a.Out.Tree(tree)
	if _, failed := errors.AsType[*finding.NotSyncing](err); !a.Config.All && (failed || err == nil) {
		a.Out.Findings(diagnose.Findings(tree.Causes(), finding.Warn))
		return nil
	}
	return err
}
