package github

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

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

func (p gitHubPull) request() forge.PullRequest {
	return forge.PullRequest{
		Number: p.Number, URL: p.URL, Title: p.Title, Body: p.Body, Head: p.Head.Ref, Base: p.Base.Ref,
		Open: p.State == "open", Merged: p.Merged,
	}
}

// FindPullRequest returns the open request from the repository's own branch, or nil.
func (c *client) FindPullRequest(ctx context.Context, head, base string) (*forge.PullRequest, error) {
	// Without the owner, GitHub ignores the filter. With it, a fork that has the same owner still passes.
	query := url.Values{"state": {"open"}, "head": {c.repo.Owner + ":" + head}, "base": {base}}
	all, err := list[gitHubPull](ctx, c, c.path("pulls"), query)
	for _, p := range all {
		if p.Head.Ref == head && p.Base.Ref == base && p.Head.Repo == p.Base.Repo {
			return new(p.request()), nil
		}
	}
	return nil, err
}

// PullRequest reads a request, whatever its state.
func (c *client) PullRequest(ctx context.Context, number int) (forge.PullRequest, error) {
	p, _, err := get[gitHubPull](ctx, c, c.path("pulls/%d", number))
	return p.request(), err
}

// Propose opens a request, or sets the title and body of the one that is there.
func (c *client) Propose(ctx context.Context, request forge.PullRequest) (forge.PullRequest, error) {
	body := &github.NewPullRequest{Title: &request.Title, Body: &request.Body}
	if request.Number != 0 {
		p, _, err := call[gitHubPull](ctx, c, http.MethodPatch, c.path("pulls/%d", request.Number), body)
		return p.request(), err
	}
	body.Head, body.Base = &request.Head, &request.Base
	p, _, err := call[gitHubPull](ctx, c, http.MethodPost, c.path("pulls"), body)
	if errors.Is(err, forge.ErrExists) {
		return forge.UpdateOpenRequest(ctx, c, request, err)
	}
	return p.request(), err
}
