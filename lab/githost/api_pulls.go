package githost

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"code.gitea.io/sdk/gitea"
)

type pullJSON struct {
	Number int       `json:"number"`
	URL    string    `json:"html_url"`
	State  PullState `json:"state"`
	Title  string    `json:"title"`
	Body   string    `json:"body"`
	Head   sideJSON  `json:"head"`
	Base   sideJSON  `json:"base"`
	// Merged is left out of lists.
	Merged *bool `json:"merged,omitempty"`
}

type sideJSON struct {
	Ref  string `json:"ref"`
	SHA  string `json:"sha,omitempty"`
	Repo struct {
		ID int64 `json:"id"`
	} `json:"repo"`
}

func (c *call) pullJSON(pull PullRequest) pullJSON {
	p := pullJSON{
		Number: pull.Number, URL: fmt.Sprintf("https://%s/%s/pull/%d", c.r.Host, c.repo.FullName(), pull.Number),
		State: Closed,
		Title: pull.Title, Body: pull.Body, Head: sideJSON{Ref: pull.Head, SHA: pull.HeadSHA}, Base: sideJSON{Ref: pull.Base},
	}
	p.Head.Repo.ID, p.Base.Repo.ID = c.repo.id, c.repo.id
	if pull.State == Open {
		p.State = Open
	}
	return p
}

func (c *call) sendPull(code int, pull PullRequest) {
	p := c.pullJSON(pull)
	p.Merged = new(pull.State == Merged)
	c.send(code, p)
}

func listPulls(c *call) error {
	pulls, err := c.repo.PullRequests(c.r.Context())
	if err != nil {
		return err
	}
	query := c.r.URL.Query()
	state := PullState(cmp.Or(query.Get("state"), "open"))
	owner, head, byHead := strings.Cut(query.Get("head"), ":") // with no owner, GitHub ignores the filter
	var listed []pullJSON
	for _, pull := range slices.Backward(pulls) {
		p := c.pullJSON(pull)
		if (state == "all" || state == p.State) && cmp.Or(query.Get("base"), pull.Base) == pull.Base &&
			(!byHead || head == pull.Head && strings.EqualFold(owner, c.repo.Owner())) {
			listed = append(listed, p)
		}
	}
	sendPage(c, listed)
	return nil
}

// pullSettings is the body of a request to open or edit a pull request.
type pullSettings struct {
	Title string           `json:"title"`
	Body  *string          `json:"body"`
	Head  string           `json:"head"`
	Base  string           `json:"base"`
	State *gitea.StateType `json:"state"`
}

func (c *call) decodePull() (body pullSettings, err error) {
	if err = c.decode(&body); err == nil && body.Body != nil && utf8.RuneCountInString(*body.Body) > 65536 {
		err = invalid("Validation Failed", "Issue", "body", "body is too long (maximum is 65536 characters)")
	}
	return body, err
}

func createPull(c *call) error {
	if c.Kind == Actions && c.host.pullsBlocked.Load() {
		return refuse(http.StatusForbidden, "GitHub Actions is not permitted to create or approve pull requests.")
	}
	body, err := c.decodePull()
	if err != nil {
		return err
	}
	pull, err := c.repo.OpenPullRequest(c.r.Context(), PullRequest{
		Title: body.Title, Body: *cmp.Or(body.Body, new("")), Head: strings.TrimPrefix(body.Head, c.repo.Owner()+":"),
		Base: body.Base,
	})
	if err == nil {
		c.sendPull(http.StatusCreated, pull)
	}
	return err
}

func (c *call) findPull() (PullRequest, error) {
	number, _ := strconv.Atoi(c.r.PathValue("pull")) // none has the number 0
	return c.repo.pullRequest(c.r.Context(), number)
}

func getPull(c *call) error {
	pull, err := c.findPull()
	if err == nil {
		c.sendPull(http.StatusOK, pull)
	}
	return err
}

func editPull(c *call) error {
	pull, findErr := c.findPull()
	body, err := c.decodePull()
	if err = cmp.Or(findErr, err); err != nil {
		return err
	}
	if body.State != nil && pull.State == Merged {
		return invalidPull("state", "state cannot be changed. The pull request has been merged.")
	}
	pull, err = c.repo.editPullRequest(c.r.Context(), pull.Number,
		gitea.EditPullRequestOption{Title: body.Title, Body: body.Body, State: body.State})
	if err == nil {
		c.sendPull(http.StatusOK, pull)
	}
	return err
}
