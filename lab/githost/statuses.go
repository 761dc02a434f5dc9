package githost

import (
	"encoding/json"
	"net/http"
	"slices"
)

// Status is what something has reported on a commit. GitHub calls its name a context.
type Status struct {
	Commit      string `json:"sha"`
	Context     string `json:"context,omitempty"`
	Name        string `json:"name,omitempty"`
	State       string `json:"state"`
	Description string `json:"description"`
}

// Statuses returns those of a commit, the newest first.
func (r *Repo) Statuses(commit string) []Status {
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	return slices.DeleteFunc(append([]Status{}, r.statuses...), func(s Status) bool { return s.Commit != commit })
}

func (r *Repo) addStatus(request *http.Request) (Status, error) {
	var status Status
	err := json.NewDecoder(request.Body).Decode(&status)
	status.Commit = request.PathValue("sha")
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	r.statuses = slices.Insert(r.statuses, 0, status)
	return status, err
}

func createStatus(c *call) error {
	status, err := c.repo.addStatus(c.r)
	if err == nil {
		c.send(http.StatusCreated, status)
	}
	return err
}

func listStatuses(c *call) error {
	sendPage(c, c.repo.Statuses(c.r.PathValue("sha")))
	return nil
}

func getCombinedStatus(c *call) error {
	c.send(http.StatusOK, map[string][]Status{"statuses": c.repo.Statuses(c.r.PathValue("sha"))})
	return nil
}

func createProjectStatus(c *gitLabCall) error {
	status, err := c.repo.addStatus(c.r)
	if err != nil {
		return err
	}
	return c.send(http.StatusCreated, status)
}

func listProjectStatuses(c *gitLabCall) error {
	return sendList(c, c.repo.Statuses(c.r.PathValue("sha")))
}
