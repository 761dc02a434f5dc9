package app

import (
	"context"
	"path"
	"regexp"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// Preflight runs the checks alone. With no repository named, those are the cluster's.
func (a *App) Preflight(ctx context.Context) error {
	all := a.fleet()
	all.check(ctx, func(m *member, ctx context.Context) (err error) {
		if m.facts, err = m.gather(ctx, facts.Request{}); err == nil {
			m.plan, err = m.check(ctx, m.facts, false)
		}
		return err
	})
	for _, m := range all.where(func(m *member) bool { return m.err == nil }) {
		m.finished = true
		m.Out.Conclude("No check fails.")
	}
	return all.end(ctx)
}

// check plans for every cluster, and reports whether all pass, alone and together.
func (f fleet) check(ctx context.Context, plan func(*member, context.Context) error) bool {
	f.each(ctx, plan)
	return f.agree()
}

// agree refuses a cluster whose plan would undo an earlier one's.
func (f fleet) agree() bool {
	planned := f.where(func(m *member) bool { return m.err == nil })
	for i, m := range planned {
		for _, other := range planned[:i] {
			if m.err == nil {
				m.err = preflight.Beside(m.facts, m.plan, other.Name, other.facts, other.plan).Err()
			}
		}
	}
	return f.fine()
}

func (m *member) planInstall(ctx context.Context) error { return m.planFor(ctx, false) }

func (m *member) planFor(ctx context.Context, dryRun bool) (err error) {
	m.Out.Anew()
	if m.facts, err = m.gather(ctx, facts.Request{Fallback: facts.Origin(m.Config.Provider)}); err != nil {
		return err
	}
	if m.facts.Target.Repo.IsZero() && preflight.Reachable(m.facts) == nil {
		return config.Errorf("no repository is named: add --repo OWNER/NAME, or run inside a clone of it")
	}
	if m.plan, err = m.check(ctx, m.facts, dryRun); err == nil && !m.lockedOut() {
		m.Out.Plan(m.plan, dryRun)
	}
	return err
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
	rights := p.Permissions()
	if p.Root != nil {
		rights = append(rights, diagnose.Permissions(p.Root)...)
	}
	p.Ask(ctx, f, rights)

	findings := preflight.Install(f, p, dryRun)
	if a.probes() && a.Config.Probe == config.CommitProbe && !p.Empty() && findings.Err() == nil && p.Source != nil {
		if harm := verify.CommitProbeBlocker(ctx, f, p.Source); harm != "" {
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
