package gitrepo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

// maxRaces is how often a push is repeated because someone else pushed first.
const maxRaces = 30

// Rejection is a push that the server rejected, with its reason.
type Rejection struct {
	Reason string
	// Remote has the lines that Git would show after "remote:".
	Remote []string
}

func (r *Rejection) Error() string { return "the server rejected the push: " + r.Reason }

// Change is a commit to make on the latest head of the branch.
type Change struct {
	Author  Author
	Message string
	// Edits is called again for each new head.
	Edits func(head *Snapshot) (Edits, error)
}

// Push commits a change on head and pushes it, and returns the new head. If
// others pushed first, it does so again on theirs. With nothing to change it pushes nothing.
func (r *Remote) Push(ctx context.Context, head *Snapshot, change Change) (*Snapshot, error) {
	for race := range maxRaces {
		edits, err := change.Edits(head)
		if err != nil {
			return nil, err
		}
		if edits = head.Changes(edits); len(edits) == 0 {
			return head, nil
		}
		b := builder{store: r.store}
		next, err := b.commit(head, edits, change.Author.draft(change.Message), change.Author)
		if err != nil {
			return nil, fmt.Errorf("making the commit: %w", err)
		}
		pushErr := r.send(ctx, head.Branch, head.commit, next.commit, b.made)
		if pushErr == nil {
			return next, nil
		}

		// The head shows whether the push was rejected, came after another push, or succeeded with a lost answer.
		select {
		case <-ctx.Done():
		case <-time.After(rand.N(time.Duration(race+1) * 50 * time.Millisecond)):
		}
		current, err := r.Fetch(ctx, head.Branch)
		switch {
		case err != nil, current.commit == head.commit:
			return nil, pushErr
		case len(current.Changes(edits)) == 0:
			return current, nil
		}
		head = current
	}
	return nil, fmt.Errorf("others pushed to %s first, %d times in a row", head.Branch, maxRaces)
}

// DeleteBranch removes a branch, if it is there.
func (r *Remote) DeleteBranch(ctx context.Context, branch string) error {
	head, err := r.Fetch(ctx, branch)
	if gone(head, err) {
		return nil
	} else if err != nil {
		return err
	}
	err = r.send(ctx, branch, head.commit, plumbing.ZeroHash, nil)
	if err != nil && gone(r.Fetch(ctx, branch)) { // only the answer was lost
		return nil
	}
	return err
}

func gone(head *Snapshot, err error) bool {
	return errors.Is(err, ErrNoBranch) || err == nil && head.commit.IsZero()
}

// send moves a branch from one commit to another. The server refuses if it is no longer at the first.
func (r *Remote) send(ctx context.Context, branch string, from, to plumbing.Hash, objects []plumbing.Hash) error {
	command := &packp.Command{Name: plumbing.NewBranchReferenceName(branch), Old: from, New: to}
	return pushError(r.receivePack(ctx, func(ctx context.Context, c connection[transport.ReceivePackSession]) error {
		switch c.refs.References[command.Name.String()] {
		case to: // an earlier try arrived, and its answer was lost
			return nil
		case from:
			return r.update(ctx, c, command, objects)
		}
		return fmt.Errorf("branch %s has moved", branch)
	}))
}

func (r *Remote) update(
	ctx context.Context, c connection[transport.ReceivePackSession], command *packp.Command, objects []plumbing.Hash,
) error {
	var remote strings.Builder
	request := packp.NewReferenceUpdateRequestFromCapabilities(c.refs.Capabilities)
	request.Commands = []*packp.Command{command}
	request.Progress = &remote
	if c.refs.Capabilities.Supports(capability.Sideband64k) {
		if err := request.Capabilities.Set(capability.Sideband64k); err != nil {
			return err
		}
	}
	if len(objects) > 0 {
		var pack bytes.Buffer
		if _, err := packfile.NewEncoder(&pack, r.store, false).Encode(objects, 0); err != nil {
			return fmt.Errorf("packing the commit: %w", err)
		}
		request.Packfile = io.NopCloser(&pack)
	}

	status, err := c.session.ReceivePack(ctx, request)
	if status != nil && status.Error() != nil {
		lines := strings.FieldsFunc(remote.String(), func(r rune) bool { return r == '\n' || r == '\r' })
		return &Rejection{Reason: status.Error().Error(), Remote: lines}
	}
	if err == nil && status == nil && request.Capabilities.Supports(capability.ReportStatus) {
		err = errors.New("the server did not say whether it accepted the push")
	}
	if err != nil {
		return transferError(err)
	}
	return nil
}

func pushError(err error) error {
	_, rejected := errors.AsType[*Rejection](err)
	switch {
	case err == nil, rejected:
		return err
	case Denied(err):
		return &Rejection{Reason: err.Error()}
	}
	return fmt.Errorf("pushing: %w", err)
}
