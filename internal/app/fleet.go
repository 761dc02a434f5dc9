package app

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/report"
)

// sideBySide is how many clusters run at once. More would mostly lose races for the one branch.
const sideBySide = 8

// member is one cluster's part in a run.
type member struct {
	*App
	config.Member
	facts *facts.Facts
	plan  *plan.Plan
	// merged says that this run has waited for the member's commit to be merged.
	merged bool

	err      error
	finished bool
}

// fleet is the clusters of a run, in the order of their waves. With none listed, it is the one of the current context.
type fleet []*member

func (a *App) fleet() fleet {
	if a.Config.Fleet == nil {
		return fleet{{App: a}}
	}
	var all fleet
	for _, c := range a.Config.Fleet {
		all = append(all, &member{App: &App{Config: c.Config, Access: a.Access.In(c.Context), Out: a.Out.Member(c.Name, c.Wave)}, Member: c.Member})
	}
	return all
}

// Only returns the App of the one cluster that a command is to run on.
func (a *App) Only() (*App, error) {
	switch clusters := a.Config.Fleet; len(clusters) {
	case 0:
		return a, nil
	case 1:
		return &App{Config: clusters[0].Config, Access: a.Access.In(clusters[0].Context), Out: a.Out}, nil
	default:
		return nil, config.Errorf("%s lists %d clusters, and this command takes one: add --cluster-name, such as %s", a.Config.File, len(clusters), clusters[0].Name)
	}
}

func (f fleet) where(keep func(*member) bool) fleet {
	return slices.DeleteFunc(slices.Clone(f), func(m *member) bool { return !keep(m) })
}

func (f fleet) waves() (waves []fleet) {
	for i, m := range f {
		if i == 0 || m.Wave != f[i-1].Wave {
			waves = append(waves, f.where(func(other *member) bool { return other.Wave == m.Wave }))
		}
	}
	return waves
}

// each takes one step on all, side by side, and reports whether it succeeded on all.
func (f fleet) each(ctx context.Context, step func(*member, context.Context) error) bool {
	var group errgroup.Group
	group.SetLimit(sideBySide)
	for _, m := range f {
		group.Go(func() error {
			m.err = step(m, ctx)
			return nil
		})
	}
	_ = group.Wait() // each member keeps its own error
	for _, m := range f {
		m.Out.Flush()
	}
	return f.fine()
}

// finish is each, for the last step.
func (f fleet) finish(ctx context.Context, step func(*member, context.Context) error) bool {
	for _, m := range f {
		m.finished = true
	}
	return f.each(ctx, step)
}

func (f fleet) fine() bool {
	return !slices.ContainsFunc(f, func(m *member) bool { return m.err != nil })
}

// end returns the error that the run ends with.
func (f fleet) end(ctx context.Context) error {
	if f[0].Name == "" {
		return f[0].err
	}
	stopped := f.where(func(m *member) bool { return m.err != nil })
	for _, m := range f {
		if m.err == nil && !m.finished {
			m.err = fmt.Errorf("%w until %s is done", report.ErrSkipped, stopped[0].Name)
		}
		m.Out.End(ctx, m.err)
	}
	return report.ErrMembers
}
