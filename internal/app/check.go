package app

import (
	"context"
	"slices"
	"sync"

	"github.com/fluxstrap/fluxstrap/internal/check"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/report"
	"github.com/fluxstrap/fluxstrap/internal/worktree"
)

// CheckOptions are the options that only check has.
type CheckOptions struct {
	Base   string
	Strict bool
}

// Check judges the files of a repository on disk. It reads no cluster, token or network.
func (a *App) Check(ctx context.Context, tree *worktree.Tree, options CheckOptions) error {
	a.Out.Public(tree.Paths()...)
	now := check.Repository{Files: tree, URLs: tree.Remotes()}
	var base *check.Base
	if options.Base != "" {
		commit, err := tree.Commit(options.Base)
		if err != nil {
			return config.Errorf("--base: %w", err)
		}
		base = &check.Base{Repository: check.Repository{Files: commit, URLs: now.URLs}, Commit: commit.Hash}
		base.History = sync.OnceValues(func() (history check.History, err error) {
			history.Messages, history.Truncated, err = tree.MessagesSince(commit)
			return history, err
		})
	}
	targets, err := a.checkTargets(tree, base)
	if err != nil {
		return err
	}
	judge := func(out *report.Printer, t check.Target) error {
		result, err := check.Run(ctx, t, now, base)
		if err != nil {
			return err
		}
		out.Hide(result.Secrets)
		if result.Skipped {
			out.NotChecked()
		}
		out.Target(report.Target{
			Namespace: t.Root.Kustomization.Namespace, Path: render.Dotted(t.Root.Path()), Flux: result.Flux,
		})
		out.Comparison(result.Comparison)
		findings := result.Findings
		if options.Strict {
			findings = findings.Strict()
		}
		findings = findings.Waive(t.Config.Allow)
		out.Findings(findings)
		return findings.Err()
	}
	if len(targets) == 1 {
		return judge(a.Out, targets[0])
	}
	for _, t := range targets {
		out := a.Out.Member(t.Name, 0)
		out.End(ctx, judge(out, t))
	}
	return report.ErrMembers
}

// checkTargets returns the clusters in the folder that was opened or, if it contains none, all of the repository's.
func (a *App) checkTargets(tree *worktree.Tree, base *check.Base) ([]check.Target, error) {
	now, err := check.Roots(tree)
	if err != nil {
		return nil, err
	}
	var before []check.Root
	if base != nil {
		before, err = check.Roots(base)
		if err != nil {
			return nil, err
		}
	}
	targets := check.Targets(a.Config, now, before, tree.DefaultBranch())
	if len(targets) == 0 {
		return nil, config.Errorf("no cluster was found in %s: it has no %s, no FluxInstance with spec.sync, "+
			"and no config with a path; add --path with the folder that a cluster applies", tree.Root, render.SyncFile)
	}
	inside := slices.DeleteFunc(slices.Clone(targets), func(t check.Target) bool {
		return !check.Within(t.Root.Path(), tree.Opened) && !check.Within(t.Root.File, tree.Opened)
	})
	if len(inside) > 0 {
		return inside, nil
	}
	return targets, nil
}
