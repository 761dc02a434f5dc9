// Package app has the order of calls for each use of fluxstrap.
package app

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// App is one run of one command on one cluster, or on the fleet that its config lists.
type App struct {
	Config  *config.Config
	Access  cluster.Access
	Out     *report.Printer
	Backend Backend
}

func (a *App) progress() finding.Progress { return a.Out.Progress }

// observe reads the State, after waiting for a new cluster if asked to.
func (a *App) observe(ctx context.Context, request observe.Request) (*observe.Observer, error) {
	if patience := a.Config.WaitForCluster; patience > 0 {
		a.progress().Startf("waiting for the cluster")
		if err := observe.AwaitCluster(ctx, a.Access, a.Config); err != nil && ctx.Err() == nil {
			a.progress().Notef("the cluster is not ready after %s: %v", patience, err) // the checks say what that means
		}
	}
	a.progress().Startf("reading the cluster and the repository")
	request.Config, request.Access, request.Progress = a.Config, a.Access, a.progress()
	request.Access.Timeout, request.Access.Progress = a.Config.Timeout, a.progress()
	o, err := a.Backend.Read(ctx, request)
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	a.hideLiveSecrets(ctx, o)
	return o, nil
}

// showTarget shows the header. The version is the one that the run installs, if it installs one.
func (a *App) showTarget(s *state.State, version string) {
	t := report.Target{
		Context: s.Cluster.Context, Kubernetes: s.Cluster.Version, Namespace: s.Install.Namespace,
		Flux: cmp.Or(version, s.Install.Version()), FluxRunning: s.Install.Version(),
	}
	if room := s.Cluster.Capacity; room.Value != nil && room.Err == nil {
		t.Nodes = new(room.Value.Nodes())
	}
	if !s.Target.Repo.IsZero() {
		t.Repository, t.Branch = s.Target.Repo.String(), s.Target.Branch
	}
	if s.Target.Path != "" {
		t.Path = render.Dotted(s.Target.Path)
	}
	if head := s.Repo.Head; head.Err == nil && s.Target.Path != "" {
		layout := render.Layout{Path: s.Target.Path, Namespace: s.Install.Namespace}
		t.FluxInGit = render.VersionIn(head.Value.Content(layout.File(render.ComponentsFile)))
	}
	a.Out.Target(t)
}

// judge shows findings, and refuses if any fails.
func (a *App) judge(ctx context.Context, findings finding.List) error {
	if err := context.Cause(ctx); err != nil { // reads that were interrupted prove nothing
		return err
	}
	a.Out.Findings(findings)
	return findings.Err()
}

// showTree ends a run with the state of all that the root applies. Only with --all does that decide the outcome.
func (a *App) showTree(ctx context.Context, o *observe.Observer, built *model.Tree) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if a.Config.All {
		a.progress().Startf("waiting for every Kustomization and HelmRelease")
	}
	watcher := diagnose.Watch(ctx, o.Clients, o.State.Install.Root)
	watcher.Built = built
	d, err := watcher.Tree(ctx, a.Config.All)
	if err == nil {
		d = d.Settled()
	}
	a.Out.Tree(d)
	failure, failed := errors.AsType[*finding.NotSyncing](err)
	switch {
	case failed && a.Config.All:
		failure.Cause = withCommits(ctx, o, finding.List{failure.Cause})[0]
	case failed || err == nil:
		findings := withCommits(ctx, o, d.Findings(o.State.Install.Root, finding.Warn))
		a.Out.Findings(findings)
		a.Out.Qualify(len(findings))
		return nil
	}
	return err
}

// withCommits adds the commit that last changed the file of each finding, as far as the history can be read.
func withCommits(ctx context.Context, o *observe.Observer, findings finding.List) finding.List {
	var files []string
	for _, f := range findings {
		if f.File != "" && !slices.Contains(files, f.File) {
			files = append(files, f.File)
		}
	}
	if files == nil || o.State.Repo.Head.Err != nil {
		return findings
	}
	changes, _ := o.Clients.Git.LastChanges(ctx, o.State.Repo.Head.Value, files) // a finding is whole without it
	for i, f := range findings {
		if commit := changes[f.File]; commit != "" {
			findings[i] = f.With("that file was last changed in " + commit)
		}
	}
	return findings
}
