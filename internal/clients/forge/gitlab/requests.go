package gitlab

import (
	"context"
	"errors"
	"regexp"

	gitlab "gitlab.com/gitlab-org/api/client-go"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// GitLab runs a line of a description that starts with a slash as a quick action, such as /merge.
// A description quotes text that others wrote, so such a line is indented by a space, which reading removes again.
var (
	slashLine         = regexp.MustCompile(`(?m)(^|\r)( */)`)
	indentedSlashLine = regexp.MustCompile(`(?m)(^|\r) ( */)`)
)

func pullRequest(m *gitlab.BasicMergeRequest) forge.PullRequest {
	return forge.PullRequest{
		Number: int(m.IID), URL: m.WebURL, Head: m.SourceBranch, Base: m.TargetBranch,
		Title: m.Title, Body: indentedSlashLine.ReplaceAllString(m.Description, "$1$2"),
		Open:   m.State == "opened" || m.State == "locked", // it is locked during its merge
		Merged: m.State == "merged",
	}
}

func answer(m *gitlab.MergeRequest, _ *gitlab.Response, err error) (forge.PullRequest, error) {
	if err != nil {
		return forge.PullRequest{}, classify(err)
	}
	return pullRequest(&m.BasicMergeRequest), nil
}

// FindPullRequest returns the open merge request from the project's own branch, or nil.
func (c *client) FindPullRequest(ctx context.Context, head, base string) (*forge.PullRequest, error) {
	api := c.api(ctx)
	options := &gitlab.ListProjectMergeRequestsOptions{
		ListOptions: page(), State: new("opened"), SourceBranch: &head, TargetBranch: &base,
	}
	all, err := list(func(next gitlab.PaginationOptionFunc) ([]*gitlab.BasicMergeRequest, *gitlab.Response, error) {
		return api.MergeRequests.ListProjectMergeRequests(c.project, options, next)
	})
	for _, m := range all {
		if m.SourceProjectID == m.TargetProjectID {
			return new(pullRequest(m)), nil
		}
	}
	return nil, err
}

// PullRequest reads a merge request, whatever its state.
func (c *client) PullRequest(ctx context.Context, number int) (forge.PullRequest, error) {
	return answer(c.api(ctx).MergeRequests.GetMergeRequest(c.project, int64(number), nil))
}

// Propose opens a merge request, or sets the title and the description of the one that is open.
func (c *client) Propose(ctx context.Context, request forge.PullRequest) (forge.PullRequest, error) {
	api, description := c.api(ctx).MergeRequests, slashLine.ReplaceAllString(request.Body, "$1 $2")
	if request.Number != 0 {
		options := &gitlab.UpdateMergeRequestOptions{Title: &request.Title, Description: &description}
		return answer(api.UpdateMergeRequest(c.project, int64(request.Number), options))
	}
	opened, err := answer(api.CreateMergeRequest(c.project, &gitlab.CreateMergeRequestOptions{
		Title: &request.Title, Description: &description,
		SourceBranch: &request.Head, TargetBranch: &request.Base, RemoveSourceBranch: new(true),
	}))
	if errors.Is(err, forge.ErrExists) {
		return forge.UpdateOpenRequest(ctx, c, request, err)
	}
	return opened, err
}
