package model

import (
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// maxEarlierCommits is how far LastBuilds looks back. docs/check.md states it.
const maxEarlierCommits = 50

// LastBuilds returns what a cluster still has of the Kustomizations that fail in this Tree, which is that of the base,
// and that a change repairs or removes. It leaves out one for which the history has no answer.
func (t *Tree) LastBuilds(after *Tree, base *Base, load func(*Base) (*Tree, error)) (map[scan.Ref]scan.Build, error) {
	var broken []scan.Ref
	for _, b := range t.Builds() {
		if next := after.buildNamed(b.Ref()); b.Err != nil && (next == nil || next.Err == nil) {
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
			if !t.isSettledIn(earlier, ref) {
				return false
			}
			last[ref] = scan.Build{EarlierCommit: base.Commit} // unless that commit has it, it has applied nothing
			for _, b := range earlier.Builds() {
				_, isKnown := last[b.Ref()]
				if isBelow := !isKnown && t.buildNamed(b.Ref()) == nil; b.Err == nil && (b.Ref() == ref || isBelow) {
					b.EarlierCommit = base.Commit
					last[b.Ref()] = b
				}
			}
			return true
		})
	}
	return last, nil
}

// isSettledIn reports whether a Kustomization builds in an earlier Tree, or is certainly not part of it.
func (t *Tree) isSettledIn(earlier *Tree, ref scan.Ref) bool {
	if b := earlier.buildNamed(ref); b != nil {
		return b.Err == nil
	}
	for _, parent := range t.Builds() { // the first one that applies it is nearer to the root
		if slices.ContainsFunc(parent.Objects, func(o scan.Object) bool { return o.Ref() == ref }) {
			return parent.Ref() != ref && t.isSettledIn(earlier, parent.Ref())
		}
	}
	return false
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
