package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

// parallelClusters is how many clusters run at once. More would mostly lose races for the one branch.
const parallelClusters = 8

// member is one cluster of a fleet, with how its part of the run ended.
type member struct {
	*job
	config.Member
	err      error
	finished bool
}

// fleet is the clusters that a config lists, in the order of their waves.
type fleet struct {
	*App
	members []*member
}

func (a *App) fleet() fleet {
	f := fleet{App: a}
	for _, c := range a.Config.Fleet {
		c.Found = a.Config.Found
		own := a.on(c.Config, a.Out.Member(c.Name, c.Wave))
		m := &member{job: own.installJob(), Member: c.Member}
		m.review = func(j *job, _ context.Context) error { // the fleet proposes for its members
			if j.proposes() {
				return errors.New("the plan has changed, and now needs a pull request; run the command again")
			}
			return nil
		}
		f.members = append(f.members, m)
	}
	return f
}

// on returns the App of one cluster of the fleet.
func (a *App) on(cfg *config.Config, out *report.Printer) *App {
	return &App{Config: cfg, Access: a.Access.In(cfg.Context), Out: out, Backend: a.Backend}
}

// Only returns the App of the one cluster that a command is to run on.
func (a *App) Only() (*App, error) {
	clusters := a.Config.Fleet
	switch len(clusters) {
	case 0:
		return a, nil
	case 1:
		return a.on(clusters[0].Config, a.Out), nil
	}
	return nil, config.Errorf("%s lists %d clusters, but this command works on one; choose it, as in --cluster-name %s",
		a.Config.File, len(clusters), clusters[0].Name)
}

func (f fleet) where(keep func(*member) bool) fleet {
	f.members = slices.DeleteFunc(slices.Clone(f.members), func(m *member) bool { return !keep(m) })
	return f
}

func (f fleet) jobs() (jobs []*job) {
	for _, m := range f.members {
		jobs = append(jobs, m.job)
	}
	return jobs
}

func (f fleet) waves() (waves []fleet) {
	for i, m := range f.members {
		if i == 0 || m.Wave != f.members[i-1].Wave {
			waves = append(waves, f.where(func(other *member) bool { return other.Wave == m.Wave }))
		}
	}
	return waves
}

// each does one thing on all clusters at once, and reports whether it succeeded on all.
func (f fleet) each(ctx context.Context, do func(*job, context.Context) error) bool {
	var group errgroup.Group
	group.SetLimit(parallelClusters)
	for _, m := range f.members {
		group.Go(func() error {
			m.err = do(m.job, ctx)
			return nil
		})
	}
	_ = group.Wait() // each member keeps its own error
	for _, m := range f.members {
		m.Out.Flush()
	}
	return f.fine()
}

// finish is each, for the last thing that the clusters do.
func (f fleet) finish(ctx context.Context, do func(*job, context.Context) error) bool {
	for _, m := range f.members {
		m.finished = true
	}
	return f.each(ctx, do)
}

func (m *member) failed() bool { return m.err != nil }
func (f fleet) fine() bool     { return !slices.ContainsFunc(f.members, (*member).failed) }

// agree refuses a cluster whose plan would undo an earlier one's, and reports whether all are fine.
func (f fleet) agree() bool {
	planned := f.where(func(m *member) bool { return !m.failed() }).members
	for i, m := range planned {
		for _, other := range planned[:i] {
			conflicts := preflight.Beside(m.observed.State, m.plan, other.Name, other.observed.State, other.plan)
			m.err = cmp.Or(m.err, conflicts.Err())
		}
	}
	return f.fine()
}

func (f fleet) planOnly(ctx context.Context, makePlan, conclude func(*job, context.Context) error) error {
	f.each(ctx, makePlan)
	f.agree()
	f.where(func(m *member) bool { return !m.failed() }).finish(ctx, conclude)
	return f.end(ctx)
}

// end returns the error that the run ends with.
func (f fleet) end(ctx context.Context) error {
	stopped := f.where((*member).failed).members
	for _, m := range f.members {
		if !m.failed() && !m.finished {
			m.err = fmt.Errorf("%w until %s is done", report.ErrSkipped, stopped[0].Name)
		}
		m.Out.End(ctx, m.err)
	}
	return report.ErrMembers
}
