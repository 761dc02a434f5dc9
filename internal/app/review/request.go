// Package review proposes commits in a pull request, and waits for the merge.
package review

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Request is the commits of one or more plans on one base, as one pull request.
type Request struct {
	// PullRequest has only its Head on a host with no API.
	forge.PullRequest
	clients clients.Set
	cfg     *config.Config
	offer   gitrepo.Offer
}

var (
	notInBranchName = regexp.MustCompile(`[^A-Za-z0-9]+`)
	// skipCI would leave required checks pending for ever. It may come from --commit-message-appendix.
	skipCI = regexp.MustCompile(`(?im)\s*\[(skip[ -](ci|actions)|(ci|actions) skip|no ci)\]|^skip-checks: ?true\s*$`)
)

// Branch returns the branch on which a folder's changes are proposed, the same in every run.
// The scope distinguishes runs that use the same folder for different clusters.
func Branch(base string, layout render.Layout, scope []string) string {
	id := sha256.Sum256(fmt.Appendf(nil, "%s %s %s", base, layout.Dir(), scope))
	return fmt.Sprintf("fluxstrap-%.60s-%x", strings.Trim(notInBranchName.ReplaceAllString(layout.Dir(), "-"), "-"),
		id[:3])
}

// Proposal is what a request should contain.
type Proposal struct {
	Branch, Body string
	Commits      []step.Commit
	// Folders are those that an earlier run may have changed on this branch.
	Folders []render.Layout
}

// Open pushes the commits' edits to the branch, and opens the request or brings it up to date.
func Open(ctx context.Context, c clients.Set, cfg *config.Config, proposal Proposal) (*Request, error) {
	r, branch := &Request{clients: c, cfg: cfg, offer: proposal.offer()}, proposal.Branch
	r.Head, r.Base = branch, r.offer.Base.Branch
	fresh := !slices.Contains(r.offer.Base.Branches, branch)
	if c.Forge.PullRequests != nil && !fresh {
		open, err := c.Forge.FindPullRequest(ctx, r.Head, r.Base)
		if err != nil {
			return nil, r.refusal(err)
		}
		fresh = open == nil
		if open != nil {
			r.PullRequest = *open
		} else if err := c.Git.DeleteBranch(ctx, branch); err != nil { // the host keeps a copy with its request
			return nil, r.refusal(err)
		}
	}

	commit, err := c.Git.Offer(ctx, r.offer)
	if err != nil {
		return nil, r.refusal(err)
	} else if commit != "" {
		c.Progress.Changef("pushed %.7s to %s", commit, branch)
	}
	if c.Forge.PullRequests == nil {
		return r, nil
	}
	if err = r.describe(ctx, proposal.Body); err != nil && fresh {
		return nil, errors.Join(r.refusal(err), r.withdraw(ctx))
	}
	return r, err
}

func (proposal Proposal) offer() gitrepo.Offer {
	commits, edits := proposal.Commits, gitrepo.Edits{}
	subject, lines := commits[0].Subject, make([]string, len(commits))
	author := commits[0].Author
	for i, commit := range commits {
		author = author.GuardedBy(commit.Author.Guards()...)
		maps.Copy(edits, commit.Edits)
		lines[i] = render.Dotted(commit.Path) + ": " + commit.Subject
		if commit.Subject != commits[0].Subject {
			subject = "Update Flux"
		}
	}
	where := render.Dotted(commits[0].Path)
	if len(commits) > 1 {
		where = finding.Count(len(commits), "cluster")
	}
	return gitrepo.Offer{
		Base: commits[0].Base, Branch: proposal.Branch, Author: author, Edits: edits,
		Message: strings.TrimSpace(skipCI.ReplaceAllString(commits[0].Author.Message(subject+" for "+where,
			strings.Join(lines, "\n")), "")) + "\n",
		Covers: func(file string) bool {
			return slices.ContainsFunc(proposal.Folders, func(l render.Layout) bool { return l.Writes(file) })
		},
	}
}

func (r *Request) describe(ctx context.Context, body string) (err error) {
	title, _, _ := strings.Cut(r.offer.Message, "\n")
	if r.Title == title && strings.TrimSpace(r.Body) == strings.TrimSpace(body) { // GitLab trims a description
		return nil
	}
	did := map[bool]string{true: "opened", false: "updated"}[r.Number == 0]
	r.Title, r.Body = title, body
	proposed, err := r.clients.Forge.Propose(ctx, r.PullRequest)
	if err == nil {
		r.PullRequest = proposed
		r.clients.Progress.Changef("%s %s", did, r.URL)
	}
	return err
}

func (r *Request) withdraw(ctx context.Context) error {
	ctx, cancel := finding.CleanupContext(ctx)
	defer cancel()
	if err := r.clients.Git.DeleteBranch(ctx, r.Head); err != nil {
		return fmt.Errorf("deleting branch %s again: %w", r.Head, err)
	}
	r.clients.Progress.Changef("deleted branch %s again", r.Head)
	return nil
}

// refusal turns a rejection by the host into a finding. Any other error stays as it is.
func (r *Request) refusal(err error) error {
	if untrusted, ok := errors.AsType[*gitrepo.UntrustedHead](err); ok {
		return finding.Refuse(step.Untrusted(untrusted))
	}
	refused := finding.RepoPullRequest.Failf("the %s could not be opened", r.clients.Provider.RequestName).
		With(err.Error())
	switch rejection, rejected := errors.AsType[*gitrepo.Rejection](err); {
	case rejected:
		return finding.Refuse(refused.With(rejection.Remote...).Fixf("allow pushes to branches named fluxstrap-*; " +
			"for a rule on commits, set --author-email, --commit-message or a signing key"))
	case errors.Is(err, forge.ErrPullsBlocked):
		return finding.Refuse(refused.Fixf("allow it in the repository's settings for Actions; or use a GitHub App, " +
			"whose requests also start the required checks"))
	case forge.Denied(err):
		return finding.Refuse(refused.Fixf("use a token with %s", r.clients.Provider.Needs.PullRequests))
	}
	return fmt.Errorf("opening the %s: %w", r.clients.Provider.RequestName, hostretry.WithAdvice(err))
}

// AwaitMerge returns once the base branch contains the request, by any merge method.
func (r *Request) AwaitMerge(ctx context.Context) error {
	what := "the merge of " + r.URL
	if r.clients.Forge.PullRequests == nil {
		what = "the merge of branch " + r.Head + " into " + r.Base
	}
	return step.AwaitPerson(ctx, r.cfg, r.clients.Progress, what, func(ctx context.Context) (bool, error) {
		if r.clients.Forge.PullRequests != nil {
			now, err := r.clients.Forge.PullRequest(ctx, r.Number)
			if err != nil || now.Open {
				return false, err
			} else if !now.Merged {
				return false, errors.Join(finding.Refuse(finding.RepoPullRequest.Failf("%s was closed without a merge",
					r.URL).Fixf("run again to open a new one")), r.withdraw(ctx))
			}
		}
		// The API may report a merge before Git serves it.
		head, err := r.clients.Git.Fetch(ctx, r.Base)
		if err != nil || r.clients.Forge.PullRequests != nil {
			return err == nil && head.Commit() != r.offer.Base.Commit(), err
		}
		return slices.ContainsFunc(head.Differences(r.offer.Base), func(file string) bool {
			return r.offer.Edits[file] != nil
		}), nil
	})
}

// Obsolete returns the URL of a request that is open on the branch, for a run that has nothing to propose.
func Obsolete(ctx context.Context, c clients.Set, head *gitrepo.Snapshot, branch string) string {
	if c.Forge.PullRequests != nil && slices.Contains(head.Branches, branch) {
		if open, _ := c.Forge.FindPullRequest(ctx, branch, head.Branch); open != nil {
			return open.URL
		}
	}
	return ""
}
