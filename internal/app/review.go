package app

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/report"
	"github.com/fluxstrap/fluxstrap/internal/review"
)

// review has a wave's commits merged, in one pull request for each repository and branch, and reports whether they all are.
// A later wave's first installs go along, to spare a person a second merge: no Flux follows their folders yet.
func (a *App) review(ctx context.Context, wave, all fleet) bool {
	for {
		var proposing fleet
		var groups []fleet
		for _, m := range wave.where((*member).proposes) {
			if !slices.Contains(proposing, m) {
				group := all.where(func(o *member) bool {
					return o.proposes() && o.facts.Target.SameBranch(m.facts.Target) && (o.Wave == m.Wave || o.Wave > m.Wave && o.facts.Install.Root == nil)
				})
				groups, proposing = append(groups, group), append(proposing, group...)
			}
		}
		if groups == nil {
			noteObsolete(ctx, wave, all)
			return true
		}

		requests := make([]*review.Request, len(groups))
		for i, group := range groups {
			requests[i] = group.propose(ctx, branchFor(group[0], wave, all), all)
		}
		for i, group := range groups {
			if group.fine() {
				group.settle(requests[i].AwaitMerge(ctx))
			}
		}
		// A reviewer may have changed the request, so the new plans may have more to propose.
		affected := all.where(func(m *member) bool { return slices.Contains(wave, m) || slices.Contains(proposing, m) })
		if !proposing.fine() || !affected.each(ctx, func(m *member, ctx context.Context) error { return despite("the merged commit", m.planInstall(ctx)) }) {
			return false
		}
	}
}

// despite keeps a refusal from promising that nothing is left changed.
func despite(change string, err error) error {
	if _, refused := errors.AsType[*finding.Refusal](err); refused {
		return errors.Join(err, fmt.Errorf("%s stays; run again once that is mended", change))
	}
	return err
}

func (m *member) proposes() bool { return m.plan.Proposes(m.facts) }

// branchFor goes by the wave's first cluster on the same branch, whether that has changes or not.
func branchFor(m *member, wave, all fleet) string {
	first := wave.where(func(o *member) bool { return o.facts.Target.SameBranch(m.facts.Target) })[0]
	var scope []string
	if len(all) > 1 { // a run on some of a fleet must not take over the request of the whole
		scope = append([]string{"fleet"}, slices.Sorted(slices.Values(m.Config.ClusterNames))...)
	}
	return review.Branch(first.facts.Target.Branch, first.plan.Layout, scope)
}

func (f fleet) propose(ctx context.Context, branch string, all fleet) *review.Request {
	plans, runs := make([]*plan.Plan, len(f)), make([]*report.Printer, len(f))
	for i, m := range f {
		plans[i], runs[i] = m.plan, m.Out
	}
	proposal := review.Proposal{Branch: branch, Plans: plans, Body: report.Proposal(runs)}
	for _, m := range all.where(func(m *member) bool { return m.facts.Target.SameBranch(f[0].facts.Target) }) {
		proposal.Folders = append(proposal.Folders, m.plan.Layout)
	}
	request, err := review.Open(ctx, f[0].facts, proposal)
	for _, m := range f {
		if m.err = err; err == nil {
			m.Out.PullRequest(report.PullRequest{Number: request.Number, URL: request.URL, Branch: branch})
		}
	}
	return request
}

func (f fleet) settle(err error) {
	for _, m := range f {
		m.err, m.merged = err, err == nil
	}
}

func noteObsolete(ctx context.Context, wave, all fleet) {
	if m := wave[0]; m.Config.PullRequest && !m.merged {
		if url := review.Obsolete(ctx, m.facts, branchFor(m, wave, all)); url != "" {
			m.progress().Notef("%s is still open, though this run has nothing to propose; close it if it is not wanted", url)
		}
	}
}

// lockedOut reports whether the repository can be read only once a person has registered the cluster's key.
func (m *member) lockedOut() bool {
	return m.facts.Repo.Head.Err != nil && m.plan.Credential.Awaited != nil
}

func (m *member) admit(ctx context.Context) error { return m.awaitKey(ctx, m.planInstall) }

// awaitKey shows a key that a person has to register, and plans again once it works.
func (m *member) awaitKey(ctx context.Context, replan func(context.Context) error) error {
	for m.plan.Credential.Awaited != nil {
		if err := review.KeepKey(ctx, m.facts, m.plan); err != nil {
			return err
		}
		c := m.plan.Credential
		access := map[bool]string{false: "read", true: "write"}[c.Awaited.Writes]
		m.Out.PublicKey(string(c.Pair.Public()), "Give this key "+access+" access to "+m.plan.Source.Spec.URL+":")
		if err := review.AwaitKey(ctx, m.facts, m.plan); err != nil {
			return err
		}
		if err := replan(ctx); err != nil {
			return despite("the new key", err)
		}
	}
	return nil
}
