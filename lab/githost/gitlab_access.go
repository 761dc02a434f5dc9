package githost

import (
	"errors"
	"net/http"
	"slices"
	"strings"
)

// The routes for a project's deploy keys, deploy tokens and webhooks.

type deployKeyJSON struct {
	ID      int64  `json:"id"`
	Title   string `json:"title"`
	Key     string `json:"key"`
	CanPush bool   `json:"can_push"`
}

func deployKeyFrom(key Key) deployKeyJSON {
	return deployKeyJSON{key.ID, key.Title, key.Key, !key.ReadOnly}
}

func listDeployKeys(c *gitLabCall) error {
	keys, err := c.repo.Keys(c.r.Context())
	if err != nil {
		return err
	}
	var listed []deployKeyJSON
	for _, key := range keys {
		listed = append(listed, deployKeyFrom(key))
	}
	return sendList(c, listed)
}

func createDeployKey(c *gitLabCall) error {
	var body deployKeyJSON
	if err := c.decode(&body); err != nil {
		return err
	}
	keys, err := c.repo.Keys(c.r.Context())
	if err != nil {
		return err
	}
	for _, key := range keys {
		if strings.HasPrefix(body.Key, key.Key) { // GitLab returns the key that it has, and ignores can_push
			return c.send(http.StatusCreated, deployKeyFrom(key))
		}
	}
	key, err := c.repo.AddKey(c.r.Context(), Key{Title: body.Title, Key: body.Key, ReadOnly: !body.CanPush})
	if refused, ok := errors.AsType[*refusal](err); ok {
		if strings.Contains(refused.Error(), "in use") {
			return gitLabInvalid("deploy_key.fingerprint_sha256", "has already been taken")
		}
		return gitLabInvalid("deploy_key.key", "is invalid")
	}
	if err != nil {
		return err
	}
	return c.send(http.StatusCreated, deployKeyFrom(key))
}

func deleteDeployKey(c *gitLabCall) error {
	keys, err := c.repo.Keys(c.r.Context())
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(keys, func(key Key) bool { return key.ID == c.id() }) {
		return gitLabStatus(http.StatusNotFound)
	}
	if err := c.repo.DeleteKey(c.r.Context(), c.id()); err != nil {
		return err
	}
	return c.send(http.StatusNoContent, nil)
}

func listDeployTokens(c *gitLabCall) error {
	tokens := c.DeployTokens(c.repo)
	for i := range tokens {
		tokens[i].Token = ""
	}
	return sendList(c, tokens)
}

func createDeployToken(c *gitLabCall) error {
	var body DeployToken
	if err := c.decode(&body); err != nil {
		return err
	}
	if body.Name == "" || len(body.Scopes) == 0 {
		return &gitLabError{code: http.StatusBadRequest, Kind: "name or scopes is missing"}
	}
	return c.send(http.StatusCreated, c.AddDeployToken(c.repo, body.Name, body.Scopes...))
}

func deleteDeployToken(c *gitLabCall) error {
	named := func(token DeployToken) bool { return token.ID == c.id() }
	if !slices.ContainsFunc(c.DeployTokens(c.repo), named) {
		return gitLabStatus(http.StatusNotFound)
	}
	c.change(c.repo, func(p *project) { p.deployTokens = slices.DeleteFunc(p.deployTokens, named) })
	return c.send(http.StatusNoContent, nil)
}

func listProjectHooks(c *gitLabCall) error {
	hooks := c.ProjectHooks(c.repo)
	for i := range hooks {
		hooks[i].Token = ""
	}
	return sendList(c, hooks)
}

// createProjectHook accepts the same URL twice, as GitLab does.
func createProjectHook(c *gitLabCall) error {
	var hook GitLabHook
	if err := c.decode(&hook); err != nil {
		return err
	}
	c.change(c.repo, func(p *project) {
		c.lastID++
		hook.ID = c.lastID
		p.hooks = append(p.hooks, hook)
	})
	hook.Token = ""
	return c.send(http.StatusCreated, hook)
}

func deleteProjectHook(c *gitLabCall) error {
	named := func(hook GitLabHook) bool { return hook.ID == c.id() }
	if !slices.ContainsFunc(c.ProjectHooks(c.repo), named) {
		return gitLabStatus(http.StatusNotFound)
	}
	c.change(c.repo, func(p *project) { p.hooks = slices.DeleteFunc(p.hooks, named) })
	return c.send(http.StatusNoContent, nil)
}
