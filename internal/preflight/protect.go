package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/manifests/edit"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/protect"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/preflight/rules"
)

// maxRounds is how often more protections are added. Each round cuts one more level of owners, or tries another edit.
const maxRounds = 12

// maxTrimmed is the number of protections up to which each is taken out again, to see whether it is needed.
const maxTrimmed = 16

// A protector looks for a patch for the base commit, after which the change deletes no data in any cluster.
type protector struct {
	clone   Clone
	targets []Target
	// before and after have the Trees of each target, with no protections.
	before, after []*model.Tree
	// obstacles say why an edit could not be made.
	obstacles []string
}

// An attempt is the change with some protections in both commits, as it is after the user has rebased it.
type attempt struct {
	protections []protect.Protection
	edits       gitrepo.Edits
	losses      []impact.Deletion
	next        []protect.Protection
}

// Protect returns a patch for the clone's base, and a finding that explains it. The patch is empty if there is
// nothing to protect, or if no patch is enough. File is where the caller saves it.
func Protect(ctx context.Context, targets []Target, clone Clone, file string) (string, finding.Finding, error) {
	p := &protector{clone: clone}
	for _, t := range targets {
		if t.skipped(clone) != nil {
			continue
		}
		before, after, _, err := compare(ctx, t, clone, new(finding.List))
		if err != nil {
			return "", finding.Finding{}, err
		}
		p.targets, p.before, p.after = append(p.targets, t), append(p.before, before), append(p.after, after)
	}
	result, err := p.search(ctx)
	switch {
	case err != nil:
		return "", finding.Finding{}, err
	case len(result.losses) > 0:
		return "", p.noPatch(result.losses), nil
	case len(result.protections) == 0:
		return "", finding.PlanProtect.Passf("the change deletes no data that a patch must protect, so none was written"), nil
	}
	var patch string
	for _, name := range result.edits.Paths() {
		was, _ := clone.Base.Read(name) // it has been read for the edit
		patch += edit.Patch(name, was, result.edits[name])
	}
	return patch, p.explain(result.protections, file), nil
}

func (p *protector) search(ctx context.Context) (best attempt, err error) {
	var tried []protect.Protection
	for range maxRounds {
		best, err = p.try(ctx, slices.Concat(best.protections, best.next), tried)
		if err != nil || len(best.losses) == 0 || len(best.next) == 0 {
			break
		}
		tried = append(tried, best.next...)
	}
	if err != nil || len(best.losses) > 0 || len(best.protections) > maxTrimmed {
		return best, err
	}
	for i := len(best.protections) - 1; i >= 0 && len(best.protections) > 1; i-- {
		fewer, err := p.try(ctx, slices.Delete(slices.Clone(best.protections), i, i+1), tried)
		if err != nil {
			return best, err
		}
		if len(fewer.losses) == 0 {
			best = fewer
		}
	}
	return best, nil
}

// try predicts the change with those of the protections that can be written.
func (p *protector) try(ctx context.Context, protections, tried []protect.Protection) (a attempt, err error) {
	a.edits = gitrepo.Edits{}
	rebased := gitrepo.Edits{}
	for _, protection := range protections {
		inBase, errBase := inAny(p.before, protection, model.Edited(p.clone.Base.Files, a.edits))
		inChange, errChange := inAny(p.after, protection, model.Edited(p.clone.Files, rebased))
		if err := cmp.Or(protection.Reaches(p.before), errBase, errChange); err != nil {
			p.obstacles = append(p.obstacles, fmt.Sprintf("%s cannot be added: %v", protection.Name, err))
		} else if inBase != nil {
			a.protections = append(a.protections, protection)
			maps.Copy(a.edits, inBase)
			maps.Copy(rebased, inChange)
		}
	}
	clone, base := p.clone, *p.clone.Base
	base.Files = model.Edited(base.Files, a.edits)
	clone.Files, clone.Base = model.Edited(clone.Files, rebased), &base
	for i, t := range p.targets {
		before, after, change, err := compare(ctx, t, clone, new(finding.List))
		if err != nil {
			return a, err
		}
		if faults(before) > faults(p.before[i]) || faults(after) > faults(p.after[i]) {
			// A build that fails deletes nothing, which would look like success.
			p.obstacles = append(p.obstacles, "with the edits, a Kustomization or a chart no longer builds")
			return p.withoutProtections(ctx)
		}
		a.losses = append(a.losses, protect.Losses(change)...)
		a.next = append(a.next, protect.Propose(change, before, after, slices.Concat(tried, a.next))...)
	}
	return a, nil
}

func (p *protector) withoutProtections(ctx context.Context) (attempt, error) {
	a, err := p.try(ctx, nil, nil)
	a.next = nil
	return a, err
}

// inAny makes an edit once, although several clusters may read its file.
func inAny(trees []*model.Tree, protection protect.Protection, files model.Files) (gitrepo.Edits, error) {
	all := gitrepo.Edits{}
	for _, tree := range trees {
		if file := protect.FileOf(tree, protection.Object); file == "" || all[file] != nil {
			continue
		}
		edits, err := protection.In(tree, files)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, edits)
	}
	if len(all) == 0 {
		return nil, nil
	}
	return all, nil
}

func faults(tree *model.Tree) int {
	return len(kube.Where(tree.Builds(), func(b scan.Build) bool { return b.Err != nil })) +
		len(kube.Where(tree.Releases, func(r scan.Rendering) bool { return r.Err != nil }))
}

func (p *protector) explain(protections []protect.Protection, file string) finding.Finding {
	var lines, notes []string
	for _, protection := range protections {
		afterwards := "it goes away with your change"
		if slices.ContainsFunc(p.after, func(t *model.Tree) bool { return protect.FileOf(t, protection.Object) != "" }) {
			afterwards = "keep it in your change, and remove it when Flux has applied that"
		}
		lines = append(lines, fmt.Sprintf("%s gets %s; %s", protection.Object, protection.Name, afterwards))
		if protection.Note != "" && !slices.Contains(notes, protection.Note) {
			notes = append(notes, protection.Note)
		}
	}
	return finding.PlanProtect.
		Passf("%s has a patch for %.7s, after which the change deletes no data", file, p.clone.Base.Commit).
		With(lines...).With(notes...).
		With("Apply it to that commit with git apply, in the top folder of the clone, and merge it.",
			"Wait until Flux has applied it. Then rebase your change.")
}

func (p *protector) noPatch(losses []impact.Deletion) finding.Finding {
	var lines []string
	for _, d := range losses {
		lines = append(lines, d.Explain())
	}
	return finding.PlanProtect.Failf("no patch can protect %s, so none was written", finding.Count(len(losses), "object")).
		With(finding.First(10, lines)...).With(slices.Compact(slices.Sorted(slices.Values(p.obstacles)))...).
		Fixf("%s", cmp.Or(rules.WaysToKeep(losses), "add the annotation kustomize.toolkit.fluxcd.io/prune: disabled "+
			"to these objects yourself, and merge that first"))
}
