package app

import (
	"context"
	"errors"

	"github.com/fluxstrap/fluxstrap/internal/bootstrap"
	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// maxPlans is how often a run starts over because others changed what it planned on.
const maxPlans = 5

type planner func(context.Context) (*facts.Facts, *plan.Plan, error)

// carryOut runs a plan under the Lease, and proves the result.
func (a *App) carryOut(ctx context.Context, f *facts.Facts, p *plan.Plan, replan planner) error {
	var result bootstrap.Result
	run := func(ctx context.Context, stale bool) (err error) {
		stale = stale || p.Overtaken(ctx, f)
		for range maxPlans {
			if stale {
				a.progress().Notef("someone else has changed things meanwhile; planning again")
				if f, p, err = replan(ctx); err != nil {
					return err
				}
			}
			result, err = bootstrap.Run(ctx, f, p)
			if stale = errors.Is(err, bootstrap.ErrStale); !stale {
				break
			}
		}
		return err
	}

	var err error
	if p.Empty() {
		result, err = bootstrap.Run(ctx, f, p)
	} else {
		err = f.Kube.Hold(ctx, cluster.InstallLease(), a.Config.Timeout, a.progress(), run)
	}
	if err != nil {
		return err
	}
	if err := f.Refresh(ctx); err != nil {
		return err
	}
	if err := a.prove(ctx, f, p, result); err != nil {
		return err
	}
	return a.showTree(ctx, f)
}

// prove ends a run that changed something with a probe. One that did not has had its fresh fetch and apply already.
func (a *App) prove(ctx context.Context, f *facts.Facts, p *plan.Plan, run bootstrap.Result) error {
	passive := verify.Result{Kind: config.PassiveProbe, Hops: run.Hops}
	switch {
	case p.Empty() && (!a.probes() || !verify.Unfinished(f, run.Head)):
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
		a.Out.Findings(refusal.Findings.Waive([]finding.ID{finding.ProbeSafe, finding.ClusterRights}))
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
