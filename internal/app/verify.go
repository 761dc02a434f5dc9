package app

import (
	"context"
	"errors"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
	"github.com/fluxstrap/fluxstrap/internal/step"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// Verify proves that a running Flux syncs, whoever installed it. In a fleet, a wave that fails stops the next.
func (a *App) Verify(ctx context.Context) error {
	if a.Config.Fleet == nil {
		return a.verify(ctx)
	}
	f := a.fleet()
	for _, wave := range f.waves() {
		if !wave.finish(ctx, (*job).verify) {
			break
		}
	}
	return f.end(ctx)
}

func (a *App) verify(ctx context.Context) error {
	passive := a.Config.Probe == config.PassiveProbe
	metrics := a.Config.Output == config.Prometheus // only the Git host knows when a token expires
	o, err := a.observe(ctx, observe.Request{SyncOnly: true, Offline: passive && !metrics})
	if err != nil {
		return err
	}
	s := o.State
	a.showTarget(s, "")
	if err := a.judge(ctx, preflight.Reachable(s)); err != nil {
		return err
	}
	if metrics && s.Install.FromGit() && s.Target.Is(s.Install.Source.Spec.URL) {
		stored := o.Credential(ctx, s.Install.SecretName(), s.Install.Source.Spec.URL)
		a.Out.Expiry(report.Expiry{Cluster: stored.Expires, Caller: s.Repo.Info.Value.Expires})
	}
	// For a smoke test, a Flux that is absent or suspended is one that does not sync.
	if broken := preflight.Running(a.Config, s).Failures(); len(broken) > 0 && broken[0].ID == finding.SyncTarget {
		return broken.Err()
	} else if len(broken) > 0 {
		return &finding.NotSyncing{Cause: broken[0]}
	}
	if !passive && s.Install.FromGit() {
		a.Out.Findings(preflight.Repository(a.Config, s).Failures()) // the probe's refusal follows, with the way out
	}

	built, verifier := a.hideBuiltSecrets(ctx, o), a.verifier(o)
	if a.Config.Notifications {
		verifier.Proves = []string{render.AlertsName, render.WebhookName, render.CommitStatusName}
	}
	result, err := verifier.Run(ctx)
	a.showProbe(result, err)
	if err != nil {
		return err
	}
	if a.Config.Notifications && result.Notifications == nil {
		a.Out.Findings(finding.List{finding.NotifyAlert.Unknownf("nothing was sent, because this cluster has no alerts, " +
			"webhook or commit statuses that fluxstrap has set up")})
	}
	failures := result.Notifications.Failures()
	if a.Out.Findings(result.Notifications); len(failures) > 0 {
		return &finding.NotSyncing{Cause: failures[0]}
	}
	if !a.Config.All {
		return nil
	}
	return a.showTree(ctx, o, built)
}

func (a *App) verifier(o *observe.Observer) *verify.Verifier {
	return &verify.Verifier{Set: o.Clients, State: o.State, Config: a.Config, Live: o}
}

func (a *App) probes() bool { return a.Config.Verify == nil || *a.Config.Verify }

// prove ends a run that changed something with a probe. One that did not has had its fresh fetch and apply already.
func (j *job) prove(ctx context.Context, run *step.Run) error {
	o, err := j.observed.After(ctx, run.Head)
	if err != nil {
		return err
	}
	verifier, version := j.verifier(o), j.plan.Components.Version
	passive := func(reason, conclusion string) error {
		j.Out.Probe(verify.Result{Kind: config.PassiveProbe, Reason: reason, Hops: run.Timings}, true)
		j.Out.Conclude(conclusion, version)
		return j.showTree(ctx, o, j.plan.Tree)
	}
	const applied = "Flux %s has fetched and applied the repository."
	switch {
	case j.plan.Empty() && !j.merged && (!j.probes() || !verifier.Unfinished()):
		return passive("nothing changed, so no probe commit was pushed", "Nothing to change. Flux %s is syncing.")
	case !j.probes():
		return passive("--verify=false turns off the probe commit", applied)
	}

	verifier.Proves = j.plan.Notifications()
	result, err := verifier.Run(ctx)
	if refusal, refused := errors.AsType[*finding.Refusal](err); refused {
		// The work is done, so this cannot be a refusal; but the user is told that the proof is weaker.
		j.Out.Findings(refusal.Findings.Waive([]finding.ID{finding.ProbeSafe, finding.ClusterPermissions}))
		return passive("no probe could be pushed", applied)
	}
	if err == nil && j.plan.Commits() { // the probe would also arrive on top of a force-push
		err = run.Do(ctx, step.ConfirmFiles(j.plan.Commit))
	}
	j.showProbe(result, err)
	if err != nil {
		return err
	}
	// Flux works, and an Ingress or its DNS record may need more time. So these do not fail the run.
	for i, f := range result.Notifications {
		if f.Status == finding.Fail {
			result.Notifications[i].Status = finding.Warn
			result.Notifications[i].Fix += "; then run fluxstrap verify --notifications"
			j.Out.Qualify(1)
		}
	}
	j.Out.Findings(result.Notifications)
	return j.showTree(ctx, o, j.plan.Tree)
}

func (a *App) showProbe(result verify.Result, err error) {
	if _, refused := errors.AsType[*finding.Refusal](err); refused {
		return
	}
	a.Out.Probe(result, err == nil)
	switch {
	case err != nil:
	case result.Kind == config.PassiveProbe:
		a.Out.Conclude("Flux is syncing: it fetched and applied the repository on request.")
	default:
		a.Out.Conclude("Flux is syncing: a commit reached the cluster, and so did its removal.")
	}
}
