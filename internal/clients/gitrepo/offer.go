package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Offer is a commit for a branch of its own, to be merged into Base.
type Offer struct {
	Base    *Snapshot
	Branch  string
	Author  Author
	Message string
	Edits   Edits
	// Covers reports whether an earlier offer may have changed a file.
	Covers func(file string) bool
}

// Offer pushes the offer to its branch, and returns the new commit. That is empty if the branch already has the offer.
//
// While the branch has only fluxstrap's commit, that commit is replaced, so that any merge method works.
// Once someone else has pushed there, the new commit goes on top of theirs.
func (r *Remote) Offer(ctx context.Context, o Offer) (string, error) {
	current, err := r.Fetch(ctx, o.Branch)
	if errors.Is(err, ErrNoBranch) {
		return r.replace(ctx, o, plumbing.ZeroHash)
	} else if err != nil {
		return "", err
	}
	commit, err := object.GetCommit(r.store, current.commit)
	if err != nil {
		return "", err
	}
	alone := commit.NumParents() == 1 && strings.HasSuffix(commit.Message, baseTrailer(commit.ParentHashes[0])) &&
		commit.Committer.Name == commit.Author.Name
	if len(o.missing(current)) == 0 && (!alone || commit.Message == o.Message+baseTrailer(commit.ParentHashes[0])) {
		return "", nil
	}
	if alone {
		pushed, err := r.replace(ctx, o, current.commit)
		if _, rejected := errors.AsType[*Rejection](err); !rejected { // a rule may forbid a force push
			return pushed, err
		}
	}
	missing := func(head *Snapshot) (Edits, error) { return o.missing(head), nil }
	head, err := r.Push(ctx, current, Change{Author: o.Author, Message: o.Message, Edits: missing})
	if err != nil || head == current {
		return "", err
	}
	return head.Commit(), nil
}

// baseTrailer marks a commit whose parent is the base, and not someone else's commit.
func baseTrailer(base plumbing.Hash) string { return "\nFluxstrap-Base: " + base.String() + "\n" }

func (r *Remote) replace(ctx context.Context, o Offer, old plumbing.Hash) (string, error) {
	b := builder{store: r.store}
	next, err := b.commit(o.Base, o.Base.Changes(o.Edits), o.Author.draft(o.Message+baseTrailer(o.Base.commit)), o.Author)
	if err != nil {
		return "", fmt.Errorf("making the commit: %w", err)
	}
	if err := r.send(ctx, o.Branch, old, next.commit, b.made); err != nil {
		// The answer may have been lost, or another run may have pushed the same.
		if next, _ = r.Fetch(ctx, o.Branch); next == nil || next.commit == old || len(o.missing(next)) > 0 {
			return "", err
		}
	}
	return next.Commit(), nil
}

// missing returns the edits of the offer that a branch does not have.
func (o Offer) missing(head *Snapshot) Edits {
	wanted, edits := o.Base.With(o.Edits), Edits{}
	for _, file := range slices.Concat(o.Edits.Paths(), head.Differences(o.Base)) {
		if _, edited := o.Edits[file]; edited || o.Covers(file) {
			edits[file] = wanted.Content(file)
		}
	}
	return head.Changes(edits)
}
