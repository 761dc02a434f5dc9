package app

import (
	"context"

	"github.com/fluxstrap/fluxstrap/internal/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

// Rotate replaces the cluster's credential: new one in, proven, old one out.
func (a *App) Rotate(ctx context.Context) error {
	m := &member{App: a}
	if err := m.planRotation(ctx); err != nil {
		return err
	}
	return m.carryOut(ctx, m.planRotation)
}

func (m *member) planRotation(ctx context.Context) (err error) {
	m.Out.Anew()
	if m.facts, err = m.gather(ctx, facts.Request{}); err != nil {
		return err
	}
	if m.plan, err = plan.Rotation(ctx, m.facts); err != nil {
		return err
	}
	if m.plan.Root != nil {
		m.plan.Ask(ctx, m.facts, append(m.plan.Permissions(), diagnose.Permissions(m.plan.Root)...))
	}
	m.showTarget(m.facts, "")
	if err := m.judge(ctx, preflight.Rotate(m.facts, m.plan)); err != nil {
		return err
	}
	m.Out.Plan(m.plan, false)
	return nil
}
