package githost

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"code.gitea.io/sdk/gitea"
)

// A merge request is one of Gitea's pull requests.
type mergeRequestJSON struct {
	// ID differs from IID, by which a request is addressed.
	ID            int    `json:"id"`
	IID           int    `json:"iid"`
	URL           string `json:"web_url"`
	State         string `json:"state"`
	Title         string `json:"title"`
	Description   string `json:"description"`
	Source        string `json:"source_branch"`
	Target        string `json:"target_branch"`
	SourceProject int64  `json:"source_project_id"`
	TargetProject int64  `json:"target_project_id"`
}

func (c *gitLabCall) mergeRequest(pull PullRequest) mergeRequestJSON {
	state := string(pull.State)
	if pull.State == Open {
		state = "opened"
	}
	return mergeRequestJSON{
		ID: 1000 + pull.Number, IID: pull.Number, State: state, Title: pull.Title, Description: pull.Body,
		URL:    fmt.Sprintf("https://%s/%s/-/merge_requests/%d", c.r.Host, c.Path(c.repo), pull.Number),
		Source: pull.Head, Target: pull.Base, SourceProject: c.repo.id, TargetProject: c.repo.id,
	}
}

func listMergeRequests(c *gitLabCall) error {
	pulls, err := c.repo.PullRequests(c.r.Context())
	if err != nil {
		return err
	}
	passes := func(filter, value string) bool { return cmp.Or(c.r.FormValue(filter), value) == value }
	var listed []mergeRequestJSON
	for _, pull := range pulls {
		m := c.mergeRequest(pull)
		if passes("state", m.State) && passes("source_branch", m.Source) && passes("target_branch", m.Target) {
			listed = append(listed, m)
		}
	}
	return sendList(c, listed)
}

func createMergeRequest(c *gitLabCall) error {
	var body mergeRequestJSON
	if err := c.decode(&body); err != nil {
		return err
	}
	pull, err := c.repo.OpenPullRequest(c.r.Context(),
		PullRequest{Title: body.Title, Body: body.Description, Head: body.Source, Base: body.Target})
	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case isRefusal && strings.Contains(refused.Error(), "already exists"):
		const message = "Another open merge request already exists for this source branch"
		return &gitLabError{code: http.StatusConflict, Message: []string{message}}
	case isRefusal:
		return &gitLabError{code: http.StatusUnprocessableEntity, Message: []string{refused.Error()}}
	case err != nil:
		return err
	}
	return c.send(http.StatusCreated, c.mergeRequest(pull))
}

func (c *gitLabCall) findMergeRequest() (PullRequest, error) {
	pull, err := c.repo.pullRequest(c.r.Context(), int(c.id()))
	if _, refused := errors.AsType[*refusal](err); refused {
		return pull, gitLabStatus(http.StatusNotFound)
	}
	return pull, err
}

func getMergeRequest(c *gitLabCall) error {
	pull, err := c.findMergeRequest()
	if err != nil {
		return err
	}
	return c.send(http.StatusOK, c.mergeRequest(pull))
}

func editMergeRequest(c *gitLabCall) error {
	var body mergeRequestJSON
	pull, err := c.findMergeRequest()
	if err := cmp.Or(err, c.decode(&body)); err != nil {
		return err
	}
	edit := gitea.EditPullRequestOption{Title: body.Title, Body: &body.Description}
	pull, err = c.repo.editPullRequest(c.r.Context(), pull.Number, edit)
	if err != nil {
		return err
	}
	return c.send(http.StatusOK, c.mergeRequest(pull))
}
