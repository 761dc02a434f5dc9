package forge

import (
	"cmp"
	"context"
	"errors"
	"net/http"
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

// gitHubPull is a pull request as GitHub describes it.
type gitHubPull struct {
	Number             int
	URL                string `json:"html_url"`
	Title, Body, State string
	Merged             bool
	Head, Base         struct {
		Ref  string
		Repo struct{ ID int64 }
	}
}

func (p gitHubPull) request() PullRequest {
	return PullRequest{
		Number: p.Number, URL: p.URL, Title: p.Title, Body: p.Body, Head: p.Head.Ref, Base: p.Base.Ref,
		Open: p.State == "open", Merged: p.Merged,
	}
}

// FindPullRequest returns the open request from the repository's own branch, or nil.
func (g *GitHub) FindPullRequest(ctx context.Context, head, base string) (*PullRequest, error) {
	// Without the owner, GitHub ignores the filter. With it, a fork that has the same owner still passes.
	query := url.Values{"state": {"open"}, "head": {g.repo.Owner + ":" + head}, "base": {base}}
	all, err := list[gitHubPull](ctx, g, g.path("pulls"), query)
	for _, p := range all {
		if p.Head.Ref == head && p.Base.Ref == base && p.Head.Repo == p.Base.Repo {
			return new(p.request()), nil
		}
	}
	return nil, err
}

// PullRequest reads a request, whatever its state.
func (g *GitHub) PullRequest(ctx context.Context, number int) (PullRequest, error) {
	p, _, err := get[gitHubPull](ctx, g, g.path("pulls/%d", number))
	return p.request(), err
}

// Propose opens a request, or sets the title and body of the one that is there.
func (g *GitHub) Propose(ctx context.Context, request PullRequest) (PullRequest, error) {
	body := &github.NewPullRequest{Title: &request.Title, Body: &request.Body}
	if request.Number != 0 {
		p, _, err := call[gitHubPull](ctx, g, http.MethodPatch, g.path("pulls/%d", request.Number), body)
		return p.request(), err
	}
	body.Head, body.Base = &request.Head, &request.Base
	p, _, err := call[gitHubPull](ctx, g, http.MethodPost, g.path("pulls"), body)
	if errors.Is(err, errExists) {
		return takeOver(ctx, g, request, err)
	}
	return p.request(), err
}
