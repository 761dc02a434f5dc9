package preflight

import (
	"cmp"
	"context"
	"maps"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/behaviour"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/preflight/rules"
)

// Clone is a repository on this machine, which check judges by its files alone.
type Clone struct {
	model.Files
	// URLs are addresses of the repository, beside those that its files name.
	URLs []string
	// Base is nil if there is no commit to compare with.
	Base *model.Base
	// Charts renders the HelmReleases. If it is nil, they are not rendered.
	Charts model.Charts
	// Strict turns every warning into a failure.
	Strict bool
	// Cache is shared by the checks of all clusters. It may be nil.
	Cache *scan.Cache
}

// Report is what Check found for one cluster.
type Report struct {
	// Flux is the cluster's version, if it is known.
	Flux     string
	Findings finding.List
	// Change is nil without a Base.
	Change *model.Change
	// Secrets are values that the findings may quote.
	Secrets []secret.Value
	// Skipped says that the cluster's folder is not there. A finding says why.
	Skipped bool
}

// Check judges one cluster's part of a repository, as it would be after an install with the target's config.
func Check(ctx context.Context, target Target, clone Clone) (report Report, err error) {
	pass := &rules.Pass{Command: rules.Check, Config: target.Config}
	if skipped := target.skipped(clone); skipped != nil {
		pass.Notes, report.Skipped = finding.List{*skipped}, true
	} else {
		report.Secrets, err = load(ctx, pass, target, clone)
		if err != nil {
			return Report{}, err
		}
	}
	report.Flux, report.Change = target.Root.Version, pass.Change
	if pass.Tree != nil {
		report.Flux = pass.Tree.Flux.Version
	}
	findings := judgeFiles(ctx, pass)
	isFault := func(f finding.Finding) bool { return mayBeOld(f, target) }
	if pass.Change != nil && slices.ContainsFunc(findings, isFault) {
		verbose := *target.Config
		verbose.Verbose = true
		base, whole := &rules.Pass{Command: rules.Check, Config: &verbose}, findings
		if base.Tree, err = loadBase(ctx, target, clone, clone.inputs(target)); err != nil {
			return Report{}, err
		}
		if slices.ContainsFunc(findings, func(f finding.Finding) bool { return isFault(f) && f.IsShortened() }) {
			again := *pass
			again.Config = &verbose
			whole = judge(&again, every)
		}
		findings = markOld(findings, whole, judgeFiles(ctx, base), target)
	}
	report.Findings = present(pass, findings)
	if clone.Strict {
		report.Findings = report.Findings.Strict()
	}
	report.Findings = report.Findings.Waive(target.Config.Allow)
	return report, ctx.Err()
}

func judgeFiles(ctx context.Context, pass *rules.Pass) finding.List {
	if tree := pass.Tree; tree != nil {
		folder := func(dir string) ([]scan.Object, error) { return tree.Folder(ctx, dir, nil) }
		pass.Prerequisites = prereq.Find(pass.Config.Prerequisites, prereq.TreeOf(tree.Builds()), folder)
	}
	return judge(pass, every)
}

func (c Clone) inputs(target Target) model.Inputs {
	urls := append(slices.Clone(c.URLs), target.Root.Source.Spec.URL)
	return model.Inputs{Cache: c.Cache, SameRepo: func(url string) bool {
		return slices.ContainsFunc(urls, func(own string) bool { return model.SameName(own, url) })
	}}
}

// load gives a Pass its Tree and its Change. It returns the values from Secrets in both commits.
func load(ctx context.Context, pass *rules.Pass, target Target, clone Clone) (secrets []secret.Value, err error) {
	given, asked := target.Config.Version, target.askedVersion()
	installed := target.Root.Version
	target.Root.Version = cmp.Or(asked, installed)
	if target.Root.Instance != nil && !target.Config.InFile("version") { // it is only a question, so it has an effect
		withoutVersion := *target.Config
		withoutVersion.Version = ""
		target.Config = &withoutVersion
	}
	var before *model.Tree
	if clone.Base == nil {
		pass.Tree, err = loadFiles(ctx, target, clone, nil, &pass.Notes)
	} else {
		before, pass.Tree, pass.Change, err = compare(ctx, target, clone, &pass.Notes)
	}
	if cfg := target.Config; !cfg.InFile("version") && flux.Older(cmp.Or(given, installed), installed) {
		pass.Notes = append(pass.Notes, finding.FluxBehaviour.
			Unknownf("--version %s was not used, because the files have the newer Flux %s", given, installed))
	}
	if pass.Tree != nil {
		earlier := cmp.Or(before, pass.Tree)
		pass.Versions = behaviour.Versions{From: earlier.Flux.Version, To: pass.Tree.Flux.Version}
		if asked != "" {
			pass.Versions = behaviour.Versions{From: installed, To: asked, Unconverted: true}
		}
		pass.Effects = behaviour.Effects(behaviour.Upgrade{
			Versions: pass.Versions, Tree: pass.Tree, Before: earlier.Flux.Arguments,
		})
	}
	return append(before.Secrets(), pass.Tree.Secrets()...), err
}

func compare(
	ctx context.Context, target Target, clone Clone, notes *finding.List,
) (before, after *model.Tree, change *model.Change, err error) {
	in := clone.inputs(target)
	in.Lenient = true // a cluster still has the objects of a build that has started to fail
	in.LastBuilds = map[scan.Ref]scan.Build{}
	loadChange := func(running []*kustomizev1.Kustomization) (*model.Tree, error) {
		return loadFiles(ctx, target, clone, running, notes)
	}
	loadEarlier := func(commit *model.Base) (*model.Tree, error) { return loadBase(ctx, target, Clone{Base: commit}, in) }
	for { // The last build of a Kustomization may have children that fail too.
		if before, err = loadBase(ctx, target, clone, in); err != nil {
			return nil, nil, nil, err
		}
		if after, change, err = model.Compare(ctx, *clone.Base, before, loadChange); err != nil {
			return nil, nil, nil, err
		}
		known := len(in.LastBuilds)
		found, err := before.LastBuilds(after, clone.Base, loadEarlier)
		maps.Copy(in.LastBuilds, found)
		if err != nil || len(in.LastBuilds) == known {
			return before, after, change, err
		}
	}
}

func loadFiles(
	ctx context.Context, target Target, clone Clone, running []*kustomizev1.Kustomization, notes *finding.List,
) (tree *model.Tree, err error) {
	in := clone.inputs(target)
	in.Running = running
	tree, *notes, err = desire.Preview(ctx, target.Config, clone.Files, target.Root, in)
	if err != nil {
		return nil, err
	}
	return tree.WithCharts(ctx, clone.Charts)
}

func loadBase(ctx context.Context, target Target, clone Clone, in model.Inputs) (*model.Tree, error) {
	root, cfg := target.Root, target.Config
	if target.Before != nil { // the files of the base say what was installed, whatever the config says now
		root, cfg = *target.Before, &config.Config{}
	}
	tree, _, err := desire.Preview(ctx, cfg, clone.Base.Files, root, in)
	if err != nil {
		return nil, err
	}
	return tree.WithCharts(ctx, clone.Charts)
}
