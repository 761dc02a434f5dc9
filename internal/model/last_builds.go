package model

import (
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// maxEarlierCommits is how far LastBuilds looks back. docs/check.md states it.
const maxEarlierCommits = 50

// LastBuilds returns what a cluster still has of the Kustomizations that fail in this Tree, which is that of the base.
// It leaves out one for which the history has no answer, and one that stays broken and has no children.
func (t *Tree) LastBuilds(after *Tree, base *Base, load func(*Base) (*Tree, error)) (map[scan.Ref]scan.Build, error) {
	var broken []scan.Ref
	for _, b := range t.Builds() {
		if next := after.buildNamed(b.Ref()); b.Err != nil && (next == nil || next.Err == nil || t.hidesChildren(b)) {
			broken = append(broken, b.Ref())
		}
	}
	last := map[scan.Ref]scan.Build{}
	for range maxEarlierCommits {
		if len(broken) == 0 || base.Parent == nil || !HasFolder(base, t.Start.Path()) {
			break
		}
		if base = base.Parent(); base == nil {
			break
		}
		earlier, err := load(base)
		if err != nil || earlier == nil {
			return last, err
		}
		broken = slices.DeleteFunc(broken, func(ref scan.Ref) bool {
			b := earlier.buildNamed(ref)
			if b == nil && !slices.ContainsFunc(earlier.Builds(), earlier.hidesChildren) {
				b = &scan.Build{} // it has never applied anything
			}
			if b == nil || b.Err != nil || b.SourceUnknown && scan.SourceOf(b.Kustomization).Name == "" {
				return false
			}
			found := *b
			found.EarlierCommit = base.Commit
			last[ref] = found
			return true
		})
	}
	return last, nil
}

// hidesChildren reports whether a build fails, and has Kustomizations among its manifests.
func (t *Tree) hidesChildren(b scan.Build) bool {
	return b.Err != nil && slices.ContainsFunc(manifestsFrom(t.Files, render.Path(b.Kustomization)), scan.IsKustomization)
}

// buildNamed returns the build of a Kustomization, or nil.
func (t *Tree) buildNamed(ref scan.Ref) *scan.Build {
	if t.Root.Ref() == ref {
		return &t.Root
	}
	if i := slices.IndexFunc(t.Children, func(b scan.Build) bool { return b.Ref() == ref }); i >= 0 {
		return &t.Children[i]
	}
	return nil
}
