package app

import (
	"context"
	"os"
	"slices"
	"sync"

	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/clients/worktree"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/protect"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/preflight"
)

// CheckOptions are the options that only check has.
type CheckOptions struct {
	Base, ChartCache, Protect string
	Strict, Fetch, Diff       bool
}

// Check judges the files of a repository on disk. It reads no cluster or token,
// and uses the network only to fetch charts.
func (a *App) Check(ctx context.Context, tree *worktree.Tree, options CheckOptions) error {
	a.Out.Public(tree.Paths()...)
	clone := preflight.Clone{Files: tree, URLs: tree.Remotes(), Strict: options.Strict, Cache: &scan.Cache{}}
	if options.Diff && options.Base == "" {
		return config.Errorf("--diff needs --base, which is the commit to compare with")
	}
	if options.Protect != "" && options.Base == "" {
		return config.Errorf("--protect needs --base, which is the commit that the patch is for")
	}
	if options.Fetch && options.ChartCache == "" {
		return config.Errorf("--fetch needs --chart-cache, because this user has no cache folder")
	}
	clone.Charts = chart.NewPreviewer(&chart.Cache{Dir: options.ChartCache, Fetch: options.Fetch, Progress: a.progress()})
	if options.Base != "" {
		commit, err := tree.Commit(options.Base)
		if err != nil {
			return config.Errorf("--base: %w", err)
		}
		clone.Base = baseOf(tree, commit)
		clone.Base.History = sync.OnceValues(func() (model.History, error) {
			since, err := tree.Since(commit)
			return model.History(since), err
		})
	}
	targets, err := a.checkTargets(tree, clone.Base)
	if err != nil {
		return err
	}
	var protection finding.List
	if options.Protect != "" {
		if protection, err = writePatch(ctx, targets, clone, options.Protect); err != nil {
			return err
		}
	}
	judge := func(out *report.Printer, t preflight.Target) error {
		result, err := preflight.Check(ctx, t, clone)
		if err != nil {
			return err
		}
		if result.Change != nil && (len(targets) == 1 || protect.Losses(result.Change) != nil) {
			result.Findings = append(result.Findings, protection...).Sorted()
		}
		out.Hide(result.Secrets)
		if result.Skipped {
			out.NotChecked()
		}
		out.Target(report.Target{
			Namespace: t.Root.Kustomization.Namespace, Path: render.Dotted(t.Root.Path()), Flux: result.Flux,
		})
		out.Comparison(result.Change, options.Diff)
		out.Findings(result.Findings)
		out.Diffs()
		return result.Findings.Err()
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

func baseOf(tree *worktree.Tree, commit *worktree.Commit) *model.Base {
	parent := func() *model.Base {
		earlier, err := tree.Commit(commit.Hash + "^")
		if err != nil { // it is the first commit, or the clone is shallow
			return nil
		}
		return baseOf(tree, earlier)
	}
	return &model.Base{Files: commit, Commit: commit.Hash, Parent: parent}
}

// writePatch writes the patch that protects the data of all the targets, if there is one.
func writePatch(
	ctx context.Context, targets []preflight.Target, clone preflight.Clone, file string,
) (finding.List, error) {
	patch, explanation, err := preflight.Protect(ctx, targets, clone, file)
	if err != nil || patch == "" {
		return finding.List{explanation}, err
	}
	if err := os.WriteFile(file, []byte(patch), 0o600); err != nil {
		return nil, config.Errorf("--protect: %w", err)
	}
	return finding.List{explanation}, nil
}

// checkTargets returns the clusters in the folder that was opened or, if it contains none, all of the repository's.
func (a *App) checkTargets(tree *worktree.Tree, base *model.Base) ([]preflight.Target, error) {
	now, err := model.Roots(tree)
	if err != nil {
		return nil, err
	}
	var before []model.Root
	if base != nil {
		before, err = model.Roots(base)
		if err != nil {
			return nil, err
		}
	}
	targets := preflight.Targets(a.Config, now, before, tree.DefaultBranch())
	if len(targets) == 0 {
		return nil, config.Errorf("no cluster was found in %s: it has no %s, no FluxInstance with spec.sync, "+
			"and no config with a path; add --path with the folder that a cluster applies", tree.Root, render.SyncFile)
	}
	inside := slices.DeleteFunc(slices.Clone(targets), func(t preflight.Target) bool {
		return !model.Within(t.Root.Path(), tree.Opened) && !model.Within(t.Root.File, tree.Opened)
	})
	if len(inside) > 0 {
		return inside, nil
	}
	return targets, nil
}
