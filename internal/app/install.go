package app

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// Install installs, adopts, restores, repairs or upgrades Flux, and proves that it syncs.
func (a *App) Install(ctx context.Context) error {
	if a.Config.Fleet != nil {
		return a.fleet().install(ctx)
	}
	return a.installJob().run(ctx)
}

func (a *App) installJob() *job {
	return &job{App: a, command: command{
		makePlan: func(j *job, ctx context.Context) error { return j.planInstall(ctx, false) },
		review:   (*job).proposeAlone,
		finish:   (*job).prove,
	}}
}

// DryRun is Install, stopped after the checks. With exitCode it fails if there is anything to change.
func (a *App) DryRun(ctx context.Context, exitCode bool) error {
	makePlan := func(j *job, ctx context.Context) error { return j.planInstall(ctx, true) }
	return a.planOnly(ctx, makePlan, func(j *job, _ context.Context) error {
		if j.plan.Empty() {
			j.Out.Conclude("Nothing to change.")
			return nil
		}
		j.Out.Conclude("This was a dry run. Nothing was changed.")
		if exitCode {
			return report.ErrChanges
		}
		return nil
	})
}

// Preflight runs the checks alone. With no repository named, those are the cluster's.
func (a *App) Preflight(ctx context.Context) error {
	makePlan := func(j *job, ctx context.Context) error { return j.checkInstall(ctx, observe.Request{}, false) }
	return a.planOnly(ctx, makePlan, func(j *job, _ context.Context) error {
		j.Out.Conclude("No check failed. Nothing was changed.")
		return nil
	})
}

func (a *App) planOnly(ctx context.Context, makePlan, conclude func(*job, context.Context) error) error {
	if a.Config.Fleet != nil {
		return a.fleet().planOnly(ctx, makePlan, conclude)
	}
	j := a.installJob()
	if err := makePlan(j, ctx); err != nil {
		return err
	}
	return conclude(j, ctx)
}

func (j *job) planInstall(ctx context.Context, dryRun bool) error {
	request := observe.Request{Fallback: observe.Origin(j.Config.Provider), NeedsRepository: true}
	if err := j.checkInstall(ctx, request, dryRun); err != nil {
		return err
	}
	if !j.lockedOut() {
		j.Out.Plan(j.plan, dryRun)
	}
	return nil
}

func (j *job) checkInstall(ctx context.Context, request observe.Request, dryRun bool) (err error) {
	j.observed, err = j.observe(ctx, request)
	if err != nil {
		return err
	}
	cfg, s := j.Config, j.observed.State
	if err := j.choosePath(ctx, s); err != nil {
		return err
	}
	server := j.Backend.Server(j.observed)
	want, err := desire.Install(ctx, cfg, s, server.Sources)
	if err != nil {
		return err
	}
	if other := want.OtherBranch(&s.Target); other != "" && s.Target.FirstBranch == "" {
		request.FirstBranch, request.Branch = s.Target.Branch, other
		return j.checkInstall(ctx, request, dryRun)
	}
	p, err := plan.Make(ctx, cfg, s, want, server)
	if err != nil {
		return err
	}

	findings := preflight.Install(cfg, s, p, dryRun)
	if j.probes() && cfg.Probe == config.CommitProbe && !p.Empty() && findings.Err() == nil && p.Source != nil {
		if blocker := j.verifier(j.observed).CommitProbeBlocker(ctx, p.Source); blocker != "" {
			findings = append(findings, verify.Unsafe(blocker))
		}
	}
	return j.check(ctx, p, p.Components.Version, findings)
}

// lockedOut reports whether the repository can be read only once a person has registered the cluster's key.
func (j *job) lockedOut() bool {
	return j.observed.State.Repo.Head.Err != nil && j.plan.Credential.Awaited != nil
}
