package forge

import (
	"cmp"
	"context"
)

// PullRequest asks to merge the branch Head into Base.
type PullRequest struct {
	Number                       int
	URL, Title, Body, Head, Base string
	Open, Merged                 bool
}

// UpdateOpenRequest handles a host that says the request is already open. Another run opened it, or an earlier try
// whose answer was lost.
func UpdateOpenRequest(ctx context.Context, f PullRequests, request PullRequest, refusal error) (PullRequest, error) {
	open, err := f.FindPullRequest(ctx, request.Head, request.Base)
	if open == nil {
		return PullRequest{}, cmp.Or(err, refusal)
	}
	request.Number = open.Number
	return f.Propose(ctx, request)
}
