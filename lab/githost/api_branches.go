package githost

import (
	"errors"
	"net/http"
)

type enabledJSON struct {
	Enabled bool `json:"enabled"`
}

type branchJSON struct {
	Name   string `json:"name"`
	Commit struct {
		SHA string `json:"sha"`
	} `json:"commit"`
	Protected  bool        `json:"protected"`
	Protection enabledJSON `json:"protection"`
}

type reviewsJSON struct {
	Approvals int `json:"required_approving_review_count"`
}

type ruleJSON struct {
	Type       string       `json:"type"`
	Parameters *reviewsJSON `json:"parameters,omitempty"`
	SourceType string       `json:"ruleset_source_type"`
	Source     string       `json:"ruleset_source"`
	RulesetID  int          `json:"ruleset_id"`
}

func (c *call) branch(name string) (branchJSON, error) {
	sha, err := c.repo.Head(c.r.Context(), name)
	if errors.Is(err, ErrNoBranch) {
		err = refuse(http.StatusNotFound, "Branch not found")
	}
	protection := c.repo.protection(name)
	branch := branchJSON{Name: name, Protected: protection != 0, Protection: enabledJSON{protection == ClassicProtection}}
	branch.Commit.SHA = sha
	return branch, err
}

func listBranches(c *call) error {
	names, err := c.repo.Branches(c.r.Context())
	if err != nil {
		return err
	}
	branches := make([]branchJSON, len(names))
	for i, name := range names {
		if branches[i], err = c.branch(name); err != nil {
			return err
		}
	}
	sendPage(c, branches)
	return nil
}

func getBranch(c *call) error {
	branch, err := c.branch(c.r.PathValue("branch"))
	if err != nil {
		return err
	}
	c.send(http.StatusOK, branch)
	return nil
}

func getProtection(c *call) error {
	branch, err := c.branch(c.r.PathValue("branch"))
	if err != nil {
		return err
	}
	if !branch.Protection.Enabled {
		return refuse(http.StatusNotFound, "Branch not protected")
	}
	c.send(http.StatusOK, struct {
		Reviews       reviewsJSON `json:"required_pull_request_reviews"`
		EnforceAdmins enabledJSON `json:"enforce_admins"`
	}{reviewsJSON{1}, enabledJSON{true}})
	return nil
}

func listRules(c *call) error {
	rule := func(kind string, parameters *reviewsJSON) ruleJSON {
		return ruleJSON{Type: kind, Parameters: parameters, SourceType: "Repository", Source: c.repo.FullName(), RulesetID: 1}
	}
	var rules []ruleJSON
	switch c.repo.protection(c.r.PathValue("branch")) {
	case Ruleset:
		rules = []ruleJSON{rule("pull_request", &reviewsJSON{1})}
	case NoForcePush:
		rules = []ruleJSON{rule("deletion", nil), rule("non_fast_forward", nil)}
	}
	sendPage(c, rules)
	return nil
}

// getRuleset answers for any ruleset: the lab's have no bypass list.
func getRuleset(c *call) error {
	c.send(http.StatusOK, struct {
		Bypass string `json:"current_user_can_bypass"`
	}{"never"})
	return nil
}
