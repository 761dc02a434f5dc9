package gitrepo

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// maxDepth is the number of commits that Parent goes back at most.
const maxDepth = 4096

// Parent returns the first parent of a snapshot's commit, or nil if it has none.
// It fetches more of the branch's history when it needs to, eight times as much each time.
func (r *Remote) Parent(ctx context.Context, s *Snapshot) (*Snapshot, error) {
	if s.commit.IsZero() {
		return nil, nil
	}
	commit, err := object.GetCommit(r.store, s.commit)
	if err != nil || len(commit.ParentHashes) == 0 {
		return nil, err
	}
	parent := commit.ParentHashes[0]
	for r.store.HasEncodedObject(parent) != nil {
		if r.depth >= maxDepth {
			return nil, fmt.Errorf("the history of branch %s %w: only the last %d commits are read", s.Branch,
				flux.ErrLimit, maxDepth)
		}
		r.depth = 8 * max(r.depth, 1)
		err := r.uploadPack(ctx, func(ctx context.Context, c connection[transport.UploadPackSession]) error {
			head, found := c.refs.References[plumbing.NewBranchReferenceName(s.Branch).String()]
			if !found {
				return fmt.Errorf("%w: %s", ErrNoBranch, s.Branch)
			}
			return r.download(ctx, c, head, r.depth)
		})
		if err != nil {
			return nil, fmt.Errorf("fetching the history of %s: %w", r.url, err)
		}
	}
	return load(r.store, s.Branch, parent)
}

// LastChanges describes the commit that last changed each file, if it is among the newest 64.
func (r *Remote) LastChanges(ctx context.Context, head *Snapshot, files []string) (map[string]string, error) {
	const most = 64
	changes := map[string]string{}
	for range most - 1 {
		if head == nil || len(changes) == len(files) {
			break
		}
		parent, err := r.Parent(ctx, head)
		if err != nil {
			return changes, err
		}
		commit, err := object.GetCommit(r.store, head.commit)
		if err != nil {
			return changes, err
		}
		subject, _, _ := strings.Cut(commit.Message, "\n")
		for _, file := range files {
			if changes[file] == "" && head.entries[file] != cmp.Or(parent, &Snapshot{}).entries[file] {
				changes[file] = fmt.Sprintf("%.7s by %s on %s: %s",
					commit.Hash, commit.Author.Name, commit.Author.When.Format(time.DateOnly), subject)
			}
		}
		head = parent
	}
	return changes, nil
}
