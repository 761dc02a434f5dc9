package app

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// Doctor names what is wrong with an install. It writes nothing but the bundle, if a file is named for one.
// With a name, it looks only at that Kustomization or HelmRelease.
// It takes all waves at once: the trouble of one should not hide that of the next.
func (a *App) Doctor(ctx context.Context, name, bundle string) error {
	if a.Config.Fleet == nil {
		return a.examine(ctx, name, bundle)
	}
	f, bundles := a.fleet(), map[*job]string{}
	if folder, file := filepath.Split(bundle); file != "" {
		for _, m := range f.members {
			bundles[m.job] = folder + m.Name + "-" + file
		}
	}
	f.finish(ctx, func(j *job, ctx context.Context) error { return j.examine(ctx, name, bundles[j]) })
	return f.end(ctx)
}

func (a *App) examine(ctx context.Context, name, bundle string) error {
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
	root := s.Install.RootOrDefault()
	watcher := diagnose.Watch(ctx, o.Clients, root)
	p, err := plan.ForDoctor(ctx, a.Config, s, a.Backend.Server(o))
	if err != nil {
		return err
	}
	a.hidePlannedSecrets(&p.Desired)

	watcher.Built = p.Tree
	now, err := watcher.State()
	if err != nil {
		return fmt.Errorf("watching Flux's namespace: %w", err)
	}
	var head string // the commit that the cluster should be at, if that is known
	if p.Tree != nil {
		head = p.Commit.Base.Commit()
	}
	d := watcher.Diagnose(ctx)
	if name != "" {
		return a.examineOne(ctx, o, d, name)
	}
	ofSync, blocking := watcher.LocateRoot(diagnose.Examine(now, root, head)), finding.Warn
	isExplained := d.Explains(root) && len(d.Blocking) > 0
	if isExplained { // what the root Kustomization waits for is the failure
		ofSync = slices.DeleteFunc(ofSync, func(f finding.Finding) bool { return f.ID == finding.SyncHealth })
	}
	if a.Config.All || isExplained {
		blocking = finding.Fail
	}
	findings := slices.Concat(preflight.Doctor(a.Config, s, p), withCommits(ctx, o, ofSync),
		diagnose.FailedSends(d.Events, root, s.Cluster.Time))
	a.Out.Findings(findings)
	findings = append(findings, a.showDiagnosis(ctx, o, d, blocking)...)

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
	if count := len(kube.Where(findings, isBrokenPart)); count > 0 {
		a.Out.Conclude("Flux itself works.")
		a.Out.Qualify(count)
	}
	return context.Cause(ctx)
}

func isBrokenPart(f finding.Finding) bool {
	parts := []finding.ID{finding.SyncTree, finding.NotifyAlert, finding.NotifyWebhook, finding.ControllerStuck}
	return f.Status == finding.Warn && slices.Contains(parts, f.ID)
}

func (a *App) examineOne(ctx context.Context, o *observe.Observer, all diagnose.Diagnosis, name string) error {
	d, exists := all.Under(name)
	if !exists {
		var names []string
		for _, node := range all.Tree.All() {
			names = append(names, node.Name, path.Base(node.Name))
		}
		slices.Sort(names) // the tree's order changes with its health
		return config.Errorf("no Kustomization or HelmRelease has the name %q%s", name, config.DidYouMean(name, names))
	}
	d.Blocking = d.Causes
	findings := a.showDiagnosis(ctx, o, d, finding.Fail)
	if len(findings) == 0 && len(d.Causes) > 0 { // the root Kustomization's own failure
		findings = diagnose.Findings(d.Causes, finding.Fail)
		a.Out.Findings(findings)
	}
	if failures := findings.Failures(); len(failures) > 0 {
		return &finding.NotSyncing{Cause: failures[0]}
	}
	a.Out.Conclude("%s %s is %s, and nothing below it is broken.", d.Tree[0].Kind, d.Tree[0].Name, d.Tree[0].Health)
	return nil
}

func (a *App) showDiagnosis(
	ctx context.Context, o *observe.Observer, d diagnose.Diagnosis, blocking finding.Status,
) finding.List {
	findings := withCommits(ctx, o, d.Findings(o.State.Install.RootOrDefault(), blocking))
	if d.Unread != nil {
		findings = append(findings, finding.SyncTree.
			Unknownf("a cause may be hidden, because these could not be listed in all namespaces: %s",
				strings.Join(d.Unread, ", ")))
	}
	a.Out.Tree(d)
	a.Out.Findings(findings)
	return findings
}
