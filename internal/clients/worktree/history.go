package worktree

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// History compares HEAD with a base commit.
type History struct {
	// Messages are those of the commits that HEAD has and the base has not, like `git log base..HEAD`.
	Messages []string
	// Truncated says that a shallow clone lacks some of those commits.
	Truncated bool
	// Behind says that the base is certainly no ancestor of HEAD.
	Behind bool
}

// Since returns the history from a commit to HEAD.
func (t *Tree) Since(base *Commit) (history History, err error) {
	head, err := t.clone.Head()
	if errors.Is(err, plumbing.ErrReferenceNotFound) { // the branch has no commit yet
		return history, nil
	}
	if err != nil {
		return history, fmt.Errorf("reading HEAD: %w", err)
	}
	start, seen := plumbing.NewHash(base.Hash), map[plumbing.Hash]bool{}
	if _, err := t.walkCommits(start, seen, func(*object.Commit) {}); err != nil {
		return history, err
	}
	hasBase := head.Hash() == start
	history.Truncated, err = t.walkCommits(head.Hash(), seen, func(c *object.Commit) {
		history.Messages, hasBase = append(history.Messages, c.Message), hasBase || slices.Contains(c.ParentHashes, start)
	})
	history.Behind = !hasBase && !history.Truncated
	return history, err
}

// walkCommits visits a commit and its ancestors, except those in seen, to which it adds them.
// The walkers of go-git 5 fail at the end of a shallow clone.
func (t *Tree) walkCommits(
	from plumbing.Hash, seen map[plumbing.Hash]bool, visit func(*object.Commit),
) (truncated bool, err error) {
	for queue := []plumbing.Hash{from}; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		commit, err := t.clone.CommitObject(queue[0])
		switch {
		case errors.Is(err, plumbing.ErrObjectNotFound):
			truncated = true
		case err != nil:
			return false, fmt.Errorf("reading commit %s: %w", queue[0], err)
		default:
			visit(commit)
			queue = append(queue, commit.ParentHashes...)
		}
	}
	return truncated, nil
}
