package forge

import (
	"cmp"
	"context"
	"errors"
	"net/url"

	"github.com/google/go-github/v60/github"
)

// PullRequest asks to merge the branch Head into Base.
type PullRequest struct {
	Number                       int
	URL, Title, Body, Head, Base string
	Open, Merged                 bool
}

// takeOver answers a host that says the request is open already: another run's, or ours whose answer was lost.
func takeOver(ctx context.Context, f PullRequests, request PullRequest, refusal error) (PullRequest, error) {
	open, err := f.FindPullRequest(ctx, request.Head, request.Base)
	if open == nil {
		return PullRequest{}, cmp.Or(err, refusal)
	}
	request.Number = open.Number
	return f.Propose(ctx, request)
}

func fromGitHub(p *github.PullRequest) PullRequest {
	return PullRequest{
		Number: p.GetNumber(), URL: p.GetHTMLURL(), Title: p.GetTitle(), Body: p.GetBody(),
		Head: p.GetHead().GetRef(), Base: p.GetBase().GetRef(),
		Open: p.GetState() == "open", Merged: p.GetMerged(),
	}
}

// FindPullRequest returns the open request from the repository's own branch, or nil.
func (g *GitHub) FindPullRequest(ctx context.Context, head, base string) (*PullRequest, error) {
	// Without the owner, GitHub ignores the filter. With it, a fork that has the same owner still passes.
	query := url.Values{"state": {"open"}, "head": {g.repo.Owner + ":" + head}, "base": {base}}
	all, err := list[*github.PullRequest](ctx, g, g.path("pulls"), query)
	for _, p := range all {
		if found := fromGitHub(p); found.Head == head && found.Base == base && p.GetHead().GetRepo().GetID() == p.GetBase().GetRepo().GetID() {
			return &found, nil
		}
	}
	return nil, err
}

// PullRequest reads a request, whatever its state.
func (g *GitHub) PullRequest(ctx context.Context, number int) (PullRequest, error) {
	p, _, err := g.api().PullRequests.Get(ctx, g.repo.Owner, g.repo.Name, number)
	return fromGitHub(p), classify(err)
}

// Propose opens a request, or sets the title and body of the one that is there.
func (g *GitHub) Propose(ctx context.Context, request PullRequest) (PullRequest, error) {
	if request.Number != 0 {
		p, _, err := g.api().PullRequests.Edit(ctx, g.repo.Owner, g.repo.Name, request.Number, &github.PullRequest{Title: &request.Title, Body: &request.Body})
		return fromGitHub(p), classify(err)
	}
	p, _, err := g.api().PullRequests.Create(ctx, g.repo.Owner, g.repo.Name,
		&github.NewPullRequest{Title: &request.Title, Body: &request.Body, Head: &request.Head, Base: &request.Base})
	if err = classify(err); errors.Is(err, errExists) {
		return takeOver(ctx, g, request, err)
	}
	return fromGitHub(p), err
}
