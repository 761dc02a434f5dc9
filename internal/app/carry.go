package app

import (
	"context"
	"errors"

	"github.com/fluxstrap/fluxstrap/internal/bootstrap"
	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// maxPlans is how often a run starts over because others changed what it planned on.
const maxPlans = 5

// carryOut runs the member's plan under the Lease, and proves the result.
func (m *member) carryOut(ctx context.Context, replan func(context.Context) error) error {
	if err := m.awaitKey(ctx, replan); err != nil {
		return err
	}
	var result bootstrap.Result
	run := func(ctx context.Context, stale bool) (err error) {
		stale = stale || m.plan.Overtaken(ctx, m.facts)
		for range maxPlans {
			if stale {
				m.progress().Notef("someone else has changed things meanwhile; planning again")
				if err = replan(ctx); err != nil {
					return err
				}
			}
			if m.proposes() || m.plan.Credential.Awaited != nil {
				return errors.New("what this run planned on has changed, and now takes a person; run again")
			}
			result, err = bootstrap.Run(ctx, m.facts, m.plan)
			if stale = errors.Is(err, bootstrap.ErrStale); !stale {
				break
			}
		}
		return err
	}

	var err error
	if m.plan.Empty() {
		result, err = bootstrap.Run(ctx, m.facts, m.plan)
	} else {
		err = m.facts.Kube.Hold(ctx, cluster.InstallLease(), m.Config.Timeout, m.progress(), run)
	}
	if err != nil {
		return err
	}
	if err := m.facts.Refresh(ctx); err != nil {
		return err
	}
	if err := m.prove(ctx, result); err != nil {
		return err
	}
	return m.showTree(ctx, m.facts)
}

func (a *App) probes() bool { return a.Config.Verify == nil || *a.Config.Verify }

// prove ends a run that changed something with a probe. One that did not has had its fresh fetch and apply already.
func (m *member) prove(ctx context.Context, run bootstrap.Result) error {
	a, f, p := m.App, m.facts, m.plan
	passive := verify.Result{Kind: config.PassiveProbe, Hops: run.Hops}
	switch {
	case p.Empty() && !m.merged && (!a.probes() || !verify.Unfinished(f, run.Head)):
		passive.Reason = "nothing changed, so no commit was made"
		a.Out.Conclude("Nothing to change. Flux %s is syncing.", p.Components.Version)
	case !a.probes():
		passive.Reason = "--verify=false"
		a.Out.Conclude("Flux %s has fetched and applied the repository.", p.Components.Version)
	default:
		result, err := verify.Run(ctx, f, run.Head)
		refusal, refused := errors.AsType[*finding.Refusal](err)
		if !refused {
			a.showProbe(result, err)
			return err
		}
		// The work is done, so this cannot be a refusal; but the weaker proof is not passed over in silence.
		a.Out.Findings(refusal.Findings.Waive([]finding.ID{finding.ProbeSafe, finding.ClusterPermissions}))
		passive.Reason = "no probe could be pushed"
		a.Out.Conclude("Flux %s has fetched and applied the repository.", p.Components.Version)
	}
	a.Out.Probe(passive, true)
	return nil
}

func (a *App) showProbe(result verify.Result, err error) {
	if _, refused := errors.AsType[*finding.Refusal](err); refused {
		return
	}
	a.Out.Probe(result, err == nil)
	switch {
	case err != nil:
	case result.Kind == config.PassiveProbe:
		a.Out.Conclude("Flux is syncing: it has fetched and applied afresh.")
	default:
		a.Out.Conclude("Flux is syncing: a commit reached the cluster, and was pruned again.")
	}
}
