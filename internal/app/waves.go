package app

import (
	"context"
	"errors"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/app/review"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// install checks every cluster before it changes any. A wave that fails stops the next.
func (f fleet) install(ctx context.Context) error {
	f.each(ctx, (*job).prepare)
	if !f.agree() {
		return f.end(ctx)
	}
	if err := f.confirm(ctx, f.jobs()...); err != nil {
		return err
	}
	// With SSH alone, nothing can be known about the repository until a key opens it.
	if !f.where((*member).lockedOut).each(ctx, (*job).unlock) || !f.agree() {
		return f.end(ctx)
	}
	for i, wave := range f.waves() {
		if i > 0 && !wave.each(ctx, (*job).planAgain) { // time has passed
			break
		}
		if !f.merge(ctx, wave) || !wave.run(ctx) {
			break
		}
	}
	return f.end(ctx)
}

func (j *job) planAgain(ctx context.Context) error {
	j.plan = nil
	return j.prepare(ctx)
}

func (j *job) unlock(ctx context.Context) error {
	if err := j.awaitKey(ctx); !errors.Is(err, step.ErrPlanAgain) {
		return err
	}
	return j.planAgain(ctx)
}

// run installs a wave. Only one cluster can create a repository, so that one goes first and the others plan again.
func (f fleet) run(ctx context.Context) bool {
	for len(f.members) > 1 && f.members[0].observed.State.Repo.Missing {
		first := fleet{f.App, f.members[:1]}
		f.members = f.members[1:]
		if !first.finish(ctx, (*job).run) || !f.each(ctx, (*job).planAgain) {
			return false
		}
	}
	return f.finish(ctx, (*job).run)
}

// merge gets a wave's commits merged, in one pull request for each repository and branch.
// It reports whether they all are.
func (f fleet) merge(ctx context.Context, wave fleet) bool {
	for groups := f.proposals(wave); groups != nil; groups = f.proposals(wave) {
		requests := make([]*review.Request, len(groups))
		for i, group := range groups {
			first := group.members[0]
			var folders []render.Layout
			for _, m := range f.onBranchOf(first).members {
				folders = append(folders, m.plan.Layout)
			}
			var err error
			requests[i], err = openRequest(ctx, f.requestBranch(wave, first), group.jobs(), folders)
			group.fail(err)
		}
		affected := slices.Clone(wave.members)
		for i, group := range groups {
			if group.fine() {
				group.fail(requests[i].AwaitMerge(ctx))
			}
			for _, m := range group.where(func(m *member) bool { return !m.failed() }).members {
				m.noteMerged()
				affected = append(affected, m)
			}
		}
		// A reviewer may have changed the request, so the new plans may have more to propose.
		if !f.fine() ||
			!f.where(func(m *member) bool { return slices.Contains(affected, m) }).each(ctx, (*job).planAgain) {
			return false
		}
	}
	wave.members[0].noteObsolete(ctx, f.requestBranch(wave, wave.members[0]))
	return true
}

// proposals groups the clusters that share a pull request. A later wave's first installs are included,
// to spare a person a second merge: no Flux follows their folders yet.
func (f fleet) proposals(wave fleet) (groups []fleet) {
	var grouped []*member
	for _, m := range wave.where((*member).proposes).members {
		if slices.Contains(grouped, m) {
			continue
		}
		group := f.onBranchOf(m).where(func(o *member) bool {
			return o.proposes() && (o.Wave == m.Wave || o.Wave > m.Wave && o.observed.State.Install.Root == nil)
		})
		groups, grouped = append(groups, group), append(grouped, group.members...)
	}
	return groups
}

func (f fleet) onBranchOf(m *member) fleet {
	return f.where(func(o *member) bool { return o.observed.State.Target.SameBranch(m.observed.State.Target) })
}

// requestBranch is named after the wave's first cluster on the same branch, whether that has changes or not.
func (f fleet) requestBranch(wave fleet, m *member) string {
	first := wave.onBranchOf(m).members[0]
	var scope []string
	if len(f.members) > 1 { // a run on some of a fleet must not take over the request of the whole
		scope = append([]string{"fleet"}, slices.Sorted(slices.Values(m.Config.ClusterNames))...)
	}
	return review.Branch(first.observed.State.Target.Branch, first.plan.Layout, scope)
}

func (f fleet) fail(err error) {
	for _, m := range f.members {
		m.err = err
	}
}
