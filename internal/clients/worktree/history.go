package worktree

import (
	"errors"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// MessagesSince returns the messages of the commits that HEAD has and base has not, like `git log base..HEAD`.
// Truncated says that a shallow clone lacks some of them.
func (t *Tree) MessagesSince(base *Commit) (messages []string, truncated bool, err error) {
	head, err := t.clone.Head()
	if errors.Is(err, plumbing.ErrReferenceNotFound) { // the branch has no commit yet
		return nil, false, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("reading HEAD: %w", err)
	}
	seen := map[plumbing.Hash]bool{}
	if _, err := t.walkCommits(plumbing.NewHash(base.Hash), seen, func(*object.Commit) {}); err != nil {
		return nil, false, err
	}
	truncated, err = t.walkCommits(head.Hash(), seen, func(c *object.Commit) { messages = append(messages, c.Message) })
	return messages, truncated, err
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
