package githost

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"time"

	"code.gitea.io/sdk/gitea"
	"k8s.io/apimachinery/pkg/util/wait"
)

// PullRequest is one of Gitea's, whichever API opened it.
type PullRequest struct {
	Number                           int
	Title, Body, Head, Base, HeadSHA string
	State                            PullState
}

// PullState is how far a pull request has come.
type PullState string

// The states of a pull request.
const (
	Open   PullState = "open"
	Closed PullState = "closed"
	Merged PullState = "merged"
)

// MergeStyle is one of the three buttons.
type MergeStyle string

// The ways to merge.
const (
	MergeCommit MergeStyle = "merge"
	Squash      MergeStyle = "squash"
	// Rebase keeps the commits as they are if the base has not moved, where GitHub would make them anew.
	Rebase MergeStyle = "rebase"
)

// ErrConflict is returned for a pull request that cannot be merged as it is.
var ErrConflict = errors.New("the branches conflict")

func pullFrom(p *gitea.PullRequest) PullRequest {
	pull := PullRequest{Number: int(p.Index), Title: p.Title, Body: p.Body, Head: p.Head.Name, Base: p.Base.Name, HeadSHA: p.Head.Sha, State: PullState(p.State)}
	if p.HasMerged {
		pull.State = Merged
	}
	return pull
}

// PullRequests returns all pull requests, oldest first.
func (r *Repo) PullRequests(ctx context.Context) ([]PullRequest, error) {
	if err := r.announce(ctx); err != nil {
		return nil, err
	}
	if branches, err := r.Branches(ctx); len(branches) == 0 { // Gitea has no such route for an empty repository
		return nil, err
	}
	var pulls []PullRequest
	err := r.host.gitea.call(ctx, "list pull requests", func(api *gitea.Client) error {
		for page := 1; ; page++ {
			listed, _, err := api.ListRepoPullRequests(r.Owner(), r.Name(),
				gitea.ListPullRequestsOptions{
					ListOptions: gitea.ListOptions{Page: page, PageSize: giteaPage}, State: gitea.StateAll,
				})
			for _, p := range listed {
				pulls = append(pulls, pullFrom(p))
			}
			if err != nil || len(listed) < giteaPage {
				return err
			}
		}
	})
	slices.SortFunc(pulls, func(a, b PullRequest) int { return a.Number - b.Number })
	return pulls, err
}

func (r *Repo) pullRequest(ctx context.Context, number int) (PullRequest, error) {
	pulls, err := r.PullRequests(ctx)
	if err != nil {
		return PullRequest{}, err
	}
	if i := slices.IndexFunc(pulls, func(p PullRequest) bool { return p.Number == number }); i >= 0 {
		return pulls[i], nil
	}
	return PullRequest{}, notFound()
}

// OpenPullRequest opens one from its Title, Body, Head and Base, and refuses what GitHub would.
func (r *Repo) OpenPullRequest(ctx context.Context, pull PullRequest) (PullRequest, error) {
	r.host.changes.Lock()
	defer r.host.changes.Unlock()
	pulls, err := r.PullRequests(ctx)
	if err != nil {
		return pull, err
	}
	if slices.ContainsFunc(pulls,
		func(p PullRequest) bool { return p.State == Open && p.Head == pull.Head && p.Base == pull.Base }) {
		return pull, invalidPull("", fmt.Sprintf("A pull request already exists for %s:%s.", r.Owner(), pull.Head))
	}
	for field, branch := range map[string]string{"head": pull.Head, "base": pull.Base} {
		if _, err := r.Head(ctx, branch); err != nil {
			return pull, invalidPull(field, field+" invalid")
		}
	}
	if ahead, err := r.git(ctx, "", "rev-list", "refs/heads/"+pull.Base+"..refs/heads/"+pull.Head); err == nil &&
		ahead == "" {
		return pull, invalidPull("", fmt.Sprintf("No commits between %s and %s", pull.Base, pull.Head))
	}
	err = r.host.gitea.call(ctx, "open a pull request", func(api *gitea.Client) error {
		made, _, err := api.CreatePullRequest(r.Owner(), r.Name(),
			gitea.CreatePullRequestOption{Title: pull.Title, Body: pull.Body, Head: pull.Head, Base: pull.Base})
		if err == nil {
			pull = pullFrom(made)
		}
		return err
	})
	return pull, err
}

func (r *Repo) editPullRequest(
	ctx context.Context, number int, edit gitea.EditPullRequestOption,
) (pull PullRequest, err error) {
	err = r.host.gitea.call(ctx, fmt.Sprintf("edit pull request %d", number), func(api *gitea.Client) error {
		edited, _, err := api.EditPullRequest(r.Owner(), r.Name(), int64(number), edit)
		if err == nil {
			pull = pullFrom(edited)
		}
		return err
	})
	return pull, err
}

// ClosePullRequest closes one unmerged. Its branch stays.
func (r *Repo) ClosePullRequest(ctx context.Context, number int) error {
	_, err := r.editPullRequest(ctx, number, gitea.EditPullRequestOption{State: new(gitea.StateClosed)})
	return err
}

// Merge has Gitea merge a pull request, as a person would, also into a protected branch. Its branch stays.
func (r *Repo) Merge(ctx context.Context, number int, style MergeStyle) error {
	var answer string
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true,
		func(ctx context.Context) (bool, error) {
			pull, err := r.pullRequest(ctx, number)
			if err != nil {
				return false, err
			}
			if pull.State != Open {
				return false, fmt.Errorf("it is %s", pull.State)
			}
			// Gitea answers alike for a conflict and while it is still looking for one.
			_, err = r.git(ctx, "", "merge-tree", "--write-tree", "refs/heads/"+pull.Base, "refs/heads/"+pull.Head)
			if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
				return false, ErrConflict
			}
			var status int
			status, answer, err = r.host.gitea.post(ctx, fmt.Sprintf("/api/v1/repos/%s/pulls/%d/merge", r.FullName(), number),
				gitea.MergePullRequestOption{Style: gitea.MergeStyle(style)})
			return status == http.StatusOK, err
		})
	if err != nil {
		return fmt.Errorf("merge pull request %d: %w %s", number, err, answer)
	}
	return nil
}

// DeleteBranch removes a branch, as the button after a merge does.
func (r *Repo) DeleteBranch(ctx context.Context, branch string) error {
	_, err := r.git(ctx, "", "update-ref", "-d", "refs/heads/"+branch)
	return err
}
