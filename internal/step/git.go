package step

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
)

// Commit is a run's one commit.
type Commit struct {
	Base    *gitrepo.Snapshot
	Edits   gitrepo.Edits
	Author  gitrepo.Author
	Subject string
	// Path is the cluster's folder. If someone else changes it first, the edits may no longer be correct.
	Path string
	// Redo, if set, makes the edits again in that case. Otherwise the run plans again.
	Redo func(head *gitrepo.Snapshot) (gitrepo.Edits, error)
}

// Message returns the whole text of the commit.
func (c Commit) Message() string { return c.Author.Message(c.Subject, "") }

// Files returns the repository as it will be after the commit.
func (c Commit) Files() *gitrepo.Snapshot { return c.Base.With(c.Edits) }

// Push pushes the commit.
func Push(c Commit) Step {
	if len(c.Edits) == 0 {
		return Step{}
	}
	var changes []Change
	for _, file := range c.Edits.Paths() {
		change := Change{
			Place: InGit, Action: "update", Subject: file, Before: c.Base.Content(file),
			After: c.Edits[file],
		}
		if !c.Base.Has(file) {
			change.Action = "create"
		} else if change.After == nil {
			change.Action = "delete"
		}
		changes = append(changes, change)
	}
	return Step{
		Changes:  changes,
		Starting: "pushing to " + c.Base.Branch,
		Done:     "pushed a commit to " + c.Base.Branch,
		Do:       c.push,
	}
}

func (c Commit) push(ctx context.Context, r *Run) error {
	inPath := func(file string) bool { return c.Path == "." || strings.HasPrefix(file, c.Path+"/") }
	edits := func(head *gitrepo.Snapshot) (gitrepo.Edits, error) {
		if slices.ContainsFunc(head.Differences(c.Base), inPath) {
			return nil, ErrPlanAgain
		}
		return c.Edits, nil
	}
	if c.Redo != nil {
		edits = c.Redo
	}
	head, err := r.Git.Push(ctx, c.Base, gitrepo.Change{Author: c.Author, Message: c.Message(), Edits: edits})
	if untrusted, ok := errors.AsType[*gitrepo.UntrustedHead](err); ok {
		return finding.Refuse(Untrusted(untrusted))
	}
	if rejection, ok := errors.AsType[*gitrepo.Rejection](err); ok {
		onBranch := "add --pull-request, or use a token that may push there"
		if c.Base.Commit() == "" {
			onBranch = forge.FirstCommitRemedy
		}
		return finding.Refuse(finding.RepoProtected.Failf("the Git host rejected the push to %s", c.Base.Branch).
			With(rejection.Remote...).With(rejection.Reason).
			Fixf("if the branch is protected, %s; for a rule on commits, set --author-email, --commit-message, "+
				"or a signing key (--gpg-key-ring or --ssh-signing-key-file)", onBranch))
	}
	if err != nil {
		return hostretry.WithAdvice(err)
	}
	r.Head, r.detail = head, fmt.Sprintf(" (%.7s)", head.Commit())
	return nil
}

// ConfirmFiles fails if someone has taken the commit's changes back, as a force-push does. Later commits are fine.
func ConfirmFiles(c Commit) Step {
	if len(c.Edits) == 0 {
		return Step{}
	}
	return Step{Do: func(ctx context.Context, r *Run) error {
		head, err := r.Git.Fetch(ctx, c.Base.Branch)
		if err != nil {
			return hostretry.WithAdvice(err)
		}
		r.Head = head
		if reverted := c.revertedIn(head); reverted != nil {
			return &finding.NotSyncing{Cause: finding.SyncFetch.
				Failf("branch %s is now at %.7s, and a later commit has changed the files that this run pushed",
					head.Branch,
					head.Commit()).
				With(reverted...).Fixf("find that commit with git log, then run again")}
		}
		return nil
	}}
}

// revertedIn lists the files that are not as the commit left them.
// Others may add to a kustomization file, so there only the lines that the commit added count.
func (c Commit) revertedIn(head *gitrepo.Snapshot) (files []string) {
	for _, file := range head.Changes(c.Edits).Paths() {
		before, now := c.Base.Content(file), head.Content(file)
		lost := func(line []byte) bool { return !bytes.Contains(before, line) && !bytes.Contains(now, line) }
		isList := c.Edits[file] != nil && slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file))
		if !isList || slices.ContainsFunc(slices.Collect(bytes.Lines(c.Edits[file])), lost) {
			files = append(files, file)
		}
	}
	return files
}
