package forge

import (
	"context"
	"errors"

	"code.gitea.io/sdk/gitea"
)

func fromGitea(p *gitea.PullRequest, response *gitea.Response, err error) (PullRequest, error) {
	if err != nil {
		return PullRequest{}, classifyGitea(response, err)
	}
	request := PullRequest{Number: int(p.Index), URL: p.HTMLURL, Title: p.Title, Body: p.Body, Open: p.State == gitea.StateOpen, Merged: p.HasMerged}
	if p.Head != nil && p.Base != nil {
		// Ref stops being the branch's name once the branch is deleted.
		request.Head, request.Base = p.Head.Name, p.Base.Name
	}
	return request, nil
}

// FindPullRequest returns the open request from the repository's own branch, or nil.
func (g *Gitea) FindPullRequest(ctx context.Context, head, base string) (*PullRequest, error) {
	// The route that takes the two branches gives any one request between them, also a closed one.
	all, err := pages(func(page gitea.ListOptions) ([]*gitea.PullRequest, *gitea.Response, error) {
		return g.api(ctx).ListRepoPullRequests(g.repo.Owner, g.repo.Name, gitea.ListPullRequestsOptions{ListOptions: page, State: gitea.StateOpen})
	})
	for _, p := range all {
		if found, _ := fromGitea(p, nil, nil); found.Head == head && found.Base == base && p.Head.RepoID == p.Base.RepoID {
			return &found, nil
		}
	}
	return nil, unlessGone(err) // an empty repository has no such list
}

// PullRequest reads a request, whatever its state.
func (g *Gitea) PullRequest(ctx context.Context, number int) (PullRequest, error) {
	return fromGitea(g.api(ctx).GetPullRequest(g.repo.Owner, g.repo.Name, int64(number)))
}

// Propose opens a request, or sets the title and body of the one that is there.
func (g *Gitea) Propose(ctx context.Context, request PullRequest) (PullRequest, error) {
	if request.Number != 0 {
		edit := gitea.EditPullRequestOption{Title: request.Title, Body: &request.Body}
		return fromGitea(g.api(ctx).EditPullRequest(g.repo.Owner, g.repo.Name, int64(request.Number), edit))
	}
	made, err := fromGitea(g.api(ctx).CreatePullRequest(g.repo.Owner, g.repo.Name,
		gitea.CreatePullRequestOption{Title: request.Title, Body: request.Body, Head: request.Head, Base: request.Base}))
	if errors.Is(err, errExists) {
		return takeOver(ctx, g, request, err)
	}
	return made, err
}
