package gitea

import (
	"context"
	"errors"

	"code.gitea.io/sdk/gitea"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

func pullRequest(p *gitea.PullRequest, response *gitea.Response, err error) (forge.PullRequest, error) {
	if err != nil {
		return forge.PullRequest{}, classify(response, err)
	}
	request := forge.PullRequest{
		Number: int(p.Index), URL: p.HTMLURL, Title: p.Title, Body: p.Body,
		Open: p.State == gitea.StateOpen, Merged: p.HasMerged,
	}
	if p.Head != nil && p.Base != nil {
		// Ref stops being the branch's name once the branch is deleted.
		request.Head, request.Base = p.Head.Name, p.Base.Name
	}
	return request, nil
}

// FindPullRequest returns the open request from the repository's own branch, or nil.
func (c *client) FindPullRequest(ctx context.Context, head, base string) (*forge.PullRequest, error) {
	// The route that takes the two branches gives any one request between them, also a closed one.
	all, err := pages(func(page gitea.ListOptions) ([]*gitea.PullRequest, *gitea.Response, error) {
		options := gitea.ListPullRequestsOptions{ListOptions: page, State: gitea.StateOpen}
		return c.api(ctx).ListRepoPullRequests(c.repo.Owner, c.repo.Name, options)
	})
	for _, p := range all {
		found, _ := pullRequest(p, nil, nil)
		if found.Head == head && found.Base == base && p.Head.RepoID == p.Base.RepoID {
			return &found, nil
		}
	}
	return nil, forge.IgnoreNotFound(err) // an empty repository has no such list
}

// PullRequest reads a request, whatever its state.
func (c *client) PullRequest(ctx context.Context, number int) (forge.PullRequest, error) {
	return pullRequest(c.api(ctx).GetPullRequest(c.repo.Owner, c.repo.Name, int64(number)))
}

// Propose opens a request, or sets the title and body of the one that is there.
func (c *client) Propose(ctx context.Context, request forge.PullRequest) (forge.PullRequest, error) {
	if request.Number != 0 {
		edit := gitea.EditPullRequestOption{Title: request.Title, Body: &request.Body}
		return pullRequest(c.api(ctx).EditPullRequest(c.repo.Owner, c.repo.Name, int64(request.Number), edit))
	}
	made, err := pullRequest(c.api(ctx).CreatePullRequest(c.repo.Owner, c.repo.Name,
		gitea.CreatePullRequestOption{Title: request.Title, Body: request.Body, Head: request.Head, Base: request.Base}))
	if errors.Is(err, forge.ErrExists) {
		return forge.UpdateOpenRequest(ctx, c, request, err)
	}
	return made, err
}
