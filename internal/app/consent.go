package app

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/render"
)

// consent keeps production's workloads from the wrong context. Flags and -f are consent; what was merely found is not.
func (a *App) consent(ctx context.Context, all fleet) error {
	var needed error
	var questions []string
	for _, m := range all.where((*member).startsFollowing) {
		target := m.facts.Target
		switch {
		case target.Guessed:
			needed = cmp.Or(needed, config.Errorf("%s is only this folder's origin: name it with --repo, or add --yes", target.Repo))
		case a.Config.Found && m.Config.Context == "" && (m.Config.InFile("repo") || m.Config.InFile("url")):
			needed = config.Errorf("%s was found in this folder, and pins no context: name it with -f, name a context, or add --yes", a.Config.File)
		}
		objects := "all that " + render.Dotted(m.plan.Layout.Path) + " holds"
		if !m.lockedOut() {
			objects = finding.Count(len(m.plan.Scan.Root.Objects), "object")
		}
		questions = append(questions, fmt.Sprintf("cluster %s follow %s, and apply %s", m.facts.Cluster.Context, target.Repo, objects))
	}
	if questions == nil {
		return nil
	}
	return a.confirm(ctx, "Have "+strings.Join(questions, "; ")+"?", needed)
}

func (m *member) startsFollowing() bool {
	return m.plan.Kind == plan.Install || m.plan.Kind == plan.Restore || m.plan.Repoints
}

// confirm asks on a terminal. Without one it goes on, unless consent is needed: then it says why.
func (a *App) confirm(ctx context.Context, question string, needsConsent error) error {
	switch {
	case a.Config.Yes:
		return nil
	case a.Out.Interactive():
		return a.Out.Confirm(ctx, question)
	}
	return needsConsent
}
