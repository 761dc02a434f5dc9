package app

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/report"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// Install installs, adopts, restores, repairs or upgrades Flux, and proves that it syncs.
func (a *App) Install(ctx context.Context) error {
	f, p, err := a.planInstall(ctx, false)
	if err != nil {
		return err
	}
	if err := a.consent(ctx, f, p); err != nil {
		return err
	}
	return a.carryOut(ctx, f, p, func(ctx context.Context) (*facts.Facts, *plan.Plan, error) { return a.planInstall(ctx, false) })
}

// DryRun is Install, stopped after the checks. With exitCode it fails if there is anything to change.
func (a *App) DryRun(ctx context.Context, exitCode bool) error {
	_, p, err := a.planInstall(ctx, true)
	switch {
	case err != nil:
		return err
	case p.Empty():
		a.Out.Conclude("Nothing to change.")
		return nil
	}
	if a.Out.Conclude("This was a dry run. Nothing was changed."); exitCode {
		return report.ErrChanges
	}
	return nil
}

// Preflight runs the checks alone. With no repository named, those are the cluster's.
func (a *App) Preflight(ctx context.Context) error {
	f, err := a.gather(ctx, facts.Request{})
	if err != nil {
		return err
	}
	if _, err := a.check(ctx, f, false); err != nil {
		return err
	}
	a.Out.Conclude("No check fails.")
	return nil
}

func (a *App) planInstall(ctx context.Context, dryRun bool) (*facts.Facts, *plan.Plan, error) {
	f, err := a.gather(ctx, facts.Request{Fallback: facts.Origin()})
	if err != nil {
		return nil, nil, err
	}
	if f.Target.Repo.IsZero() && preflight.Reachable(f) == nil {
		return nil, nil, config.Errorf("no repository is named: add --repo OWNER/NAME, or run inside a clone of it")
	}
	p, err := a.check(ctx, f, dryRun)
	if err != nil {
		return nil, nil, err
	}
	a.Out.Plan(p, dryRun)
	return f, p, nil
}

// check plans, asks the server, and judges.
func (a *App) check(ctx context.Context, f *facts.Facts, dryRun bool) (*plan.Plan, error) {
	if err := a.choosePath(ctx, f); err != nil {
		return nil, err
	}
	p, err := plan.Make(ctx, f)
	if err != nil {
		return nil, err
	}
	rights := p.Rights()
	if p.Root != nil {
		rights = append(rights, diagnose.Rights(p.Root)...)
	}
	p.Ask(ctx, f, rights)

	findings := preflight.Install(f, p, dryRun)
	if a.probes() && a.Config.Probe == config.CommitProbe && !p.Empty() && findings.Err() == nil && p.Source != nil {
		if harm := verify.Harm(ctx, f, p.Source); harm != "" {
			findings = append(findings, verify.Unsafe(harm))
		}
	}
	a.showTarget(f, p.Components.Version)
	return p, a.judge(ctx, findings)
}

var notInFolderName = regexp.MustCompile(`^.*[/:@]|[^A-Za-z0-9._-]`)

// choosePath settles the path of a first install, which with none would apply the whole repository.
func (a *App) choosePath(ctx context.Context, f *facts.Facts) (err error) {
	head := f.Repo.Head
	if f.Target.Path != "" || head.Err != nil || f.Cluster.Err != nil {
		return nil
	}
	suggestion, answer := "clusters/"+notInFolderName.ReplaceAllString(f.Cluster.Context, ""), "."
	isManifest := func(file string) bool {
		if extension := path.Ext(file); extension != ".yaml" && extension != ".yml" {
			return false
		}
		objects, _ := render.Objects(head.Value, file)
		return len(objects) > 0
	}
	switch {
	case head.Value.Has(render.Layout{Path: ".", Namespace: f.Install.Namespace}.File(render.SyncFile)):
	case a.Out.Interactive() && !a.Config.Yes:
		if answer, err = a.Out.Ask(ctx, "Which folder of "+f.Target.Repo.String()+" should this cluster apply?", suggestion); err != nil {
			return err
		}
	case slices.ContainsFunc(head.Value.Paths(), isManifest):
		return config.Errorf("%s holds manifests, and with no path the cluster would apply them all: add --path %s, or --path . if you mean that", f.Target.Repo, suggestion)
	}
	if f.Target.Path, err = config.CleanPath(answer); err != nil {
		return config.Errorf("%w", err)
	}
	a.Config.Path = f.Target.Path // a second plan must not ask again
	return nil
}

// consent keeps production's workloads from the wrong context. Flags and -f are consent; what was merely found is not.
func (a *App) consent(ctx context.Context, f *facts.Facts, p *plan.Plan) error {
	if p.Kind != plan.Install && p.Kind != plan.Restore && !p.Repoints {
		return nil
	}
	var needed error
	switch {
	case f.Target.Guessed:
		needed = config.Errorf("%s is only this folder's origin: name it with --repo, or add --yes", f.Target.Repo)
	case a.Config.Found && a.Config.Context == "" && a.Config.InFile("repo"):
		needed = config.Errorf("%s was found in this folder, and pins no context: name it with -f, name a context, or add --yes", a.Config.File)
	}
	objects := finding.Count(len(p.Scan.Root.Objects), "object")
	return a.confirm(ctx, fmt.Sprintf("Have cluster %s follow %s, and apply %s?", f.Cluster.Context, f.Target.Repo, objects), needed)
}

func (a *App) probes() bool { return a.Config.Verify == nil || *a.Config.Verify }
