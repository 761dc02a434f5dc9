// Package bootstrap carries out a Plan, driven by flux2's bootstrap.Run.
//
// Upstream's own reconcilers push twice, trust a Secret because it exists, and
// poll for one exact commit. So Run drives one of the two here. Neither generates
// anything: the options that Run hands them are in the Plan's files already.
package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"slices"

	fluxbootstrap "github.com/fluxcd/flux2/v2/pkg/bootstrap"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"

	"github.com/fluxstrap/fluxstrap/internal/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// ErrStale says that someone changed the cluster's path after the plan was made. Nothing is left changed: plan again.
var ErrStale = errors.New("the cluster's path changed in Git while this run was planning")

// Result is where a run left things.
type Result struct {
	// Head is the branch after our push.
	Head *gitrepo.Snapshot
	// Hops are the fresh fetch and apply that the run ended with.
	Hops diagnose.Timings
}

// Run carries out the plan, and returns once Flux has fetched, applied and rolled out.
func Run(ctx context.Context, f *facts.Facts, p *plan.Plan) (Result, error) {
	ctx, cancel := context.WithCancel(ctx) // ends the watches
	defer cancel()
	r := &run{Facts: f, plan: p, sync: diagnose.SyncOf(p.Root), Result: Result{Head: p.Head}}

	var reconciler fluxbootstrap.ReconcilerWithSyncCheck = byFlux{r}
	if p.ByHand() {
		reconciler = byHand{r}
	}
	err := fluxbootstrap.Run(ctx, reconciler, "", p.Components, sourcesecret.Options{}, p.Sync, 0, f.Config.Timeout)
	err = cmp.Or(r.unhealthy, err) // Run flattens the errors of its reports

	switch {
	case err == nil:
		// The webhook's Secret, among the dropped, is what says which hook is ours.
		if err = errors.Join(r.retire(ctx), p.Webhook.Change(ctx, f)); err == nil {
			err = r.removeDropped(ctx)
		}
	case !r.committed:
		err = errors.Join(err, r.undo(ctx))
	case r.revision != "" && len(p.Edits) == 0 && !p.Credential.Switches:
		// The new credential is proven, and nothing in Git can lead back to the old.
		err = errors.Join(err, r.retire(ctx))
	}
	return r.Result, err
}

// run is what the two reconcilers share.
type run struct {
	*facts.Facts
	Result
	plan    *plan.Plan
	sync    diagnose.Sync
	watcher *diagnose.Watcher

	registered  *forge.Key
	wroteSecret bool
	// lasting says that something was changed on the forge which undo does not take back.
	lasting bool
	// committed is the point of no return: before it a failed run is undone, after it the next run finishes it.
	committed bool
	revision  string
	// unhealthy is the first failed report. Run calls the later ones regardless.
	unhealthy error
}

// byHand serves a first install, a restore and a repair: Flux cannot apply itself yet.
type byHand struct{ *run }

func (r byHand) ReconcileComponents(ctx context.Context, _ string, _ install.Options, _ sourcesecret.Options) error {
	if err := r.migrate(ctx); err != nil {
		return err
	}
	if err := r.push(ctx); err != nil {
		return err
	}
	r.committed = true
	if r.plan.Pause {
		if err := r.Kube.Suspend(ctx, r.sync.Kustomization); err != nil {
			return err
		}
	}
	if err := r.freeRoom(ctx); err != nil {
		return err
	}
	if err := r.apply(ctx, "the CRDs and controllers", func(o *plan.Object) bool { return !isSync(o) }); err != nil {
		return err
	}
	return r.restart(ctx)
}

func (r byHand) ReconcileSyncConfig(ctx context.Context, _ sync.Options) error {
	return r.apply(ctx, "the sync objects", isSync)
}

// byFlux serves a running install. Flux would undo what is applied ahead of Git, so it gets a commit, and applies that.
type byFlux struct{ *run }

func (r byFlux) ReconcileComponents(ctx context.Context, _ string, _ install.Options, _ sourcesecret.Options) error {
	if err := r.migrate(ctx); err != nil {
		return err
	}
	return r.adopt(ctx, r.plan.Changed())
}

func (r byFlux) ReconcileSyncConfig(ctx context.Context, _ sync.Options) error {
	if err := r.push(ctx); err != nil {
		return err
	}
	if err := r.freeRoom(ctx); err != nil {
		return err
	}
	if err := r.apply(ctx, "what Git does not hold", func(o *plan.Object) bool { return slices.Contains(r.plan.Inputs, o) }); err != nil {
		return err
	}
	// The old address or credential may be the very thing that keeps Flux from seeing the commit.
	return r.apply(ctx, "the source", func(o *plan.Object) bool { return o == r.plan.SourceObject() })
}

func isSync(o *plan.Object) bool {
	return o.GetKind() == "GitRepository" || o.GetKind() == "Kustomization"
}
