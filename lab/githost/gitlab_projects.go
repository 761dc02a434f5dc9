package githost

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"code.gitea.io/sdk/gitea"
)

type namespaceJSON struct {
	ID       int64  `json:"id"`
	Name     string `json:"name"`
	Path     string `json:"path"`
	FullPath string `json:"full_path"`
	Kind     string `json:"kind"`
}

// namespace returns the namespace with a full path or an ID. Its ID is zero if there is none.
func (g *GitLab) namespace(fullPath string, id int64) namespaceJSON {
	for i, other := range g.namespaces() {
		if int64(i+1) != id && !strings.EqualFold(other, fullPath) {
			continue
		}
		found := namespaceJSON{int64(i + 1), path.Base(other), path.Base(other), other, "group"}
		if other == g.User {
			found.Kind = "user"
		}
		return found
	}
	return namespaceJSON{}
}

func getNamespace(c *gitLabCall) error {
	namespace := c.namespace(c.r.PathValue("namespace"), 0)
	if namespace.ID == 0 || namespace.Kind == "user" && strings.Contains(c.r.Pattern, "/groups/") {
		return gitLabStatus(http.StatusNotFound)
	}
	return c.send(http.StatusOK, namespace)
}

type accessJSON struct {
	Level GitLabRole `json:"access_level"`
}

type shareJSON struct {
	ID       int64      `json:"group_id"`
	FullPath string     `json:"group_full_path"`
	Level    GitLabRole `json:"group_access_level"`
}

type projectJSON struct {
	ID            int64         `json:"id"`
	Name          string        `json:"name"`
	Path          string        `json:"path"`
	FullPath      string        `json:"path_with_namespace"`
	Namespace     namespaceJSON `json:"namespace"`
	DefaultBranch string        `json:"default_branch"`
	Visibility    string        `json:"visibility"`
	Archived      bool          `json:"archived"`
	Empty         bool          `json:"empty_repo"`
	SSHURL        string        `json:"ssh_url_to_repo"`
	Shares        []shareJSON   `json:"shared_with_groups"`
	Permissions   struct {
		Project *accessJSON `json:"project_access"`
		Group   accessJSON  `json:"group_access"`
	} `json:"permissions"`
}

func (c *gitLabCall) sendProject(code int) error {
	branch, branchErr := c.repo.DefaultBranch(c.r.Context())
	branches, err := c.repo.Branches(c.r.Context())
	if err := cmp.Or(branchErr, err); err != nil {
		return err
	}
	fullPath := c.Path(c.repo)
	answer := projectJSON{
		ID: c.repo.id, Name: path.Base(fullPath), Path: path.Base(fullPath), FullPath: fullPath,
		Namespace: c.namespace(path.Dir(fullPath), 0), DefaultBranch: branch, Visibility: c.Visibility(c.repo),
		Archived: c.repo.snapshot().archived, Empty: len(branches) == 0,
		SSHURL: "ssh://git@" + c.SSHHostname + "/" + fullPath + ".git",
	}
	answer.Permissions.Group.Level = c.Role
	for group, role := range c.Shares(c.repo) {
		answer.Shares = append(answer.Shares, shareJSON{c.namespace(group, 0).ID, group, role})
	}
	return c.send(code, answer)
}

// Visibility returns private, internal or public.
func (g *GitLab) Visibility(repo *Repo) string {
	var internal bool
	g.change(repo, func(p *project) { internal = p.internal })
	switch {
	case internal:
		return "internal"
	case repo.Private():
		return "private"
	}
	return "public"
}

// Shares returns the role of each group that a project is shared with, by the group's full path.
func (g *GitLab) Shares(repo *Repo) (shares map[string]GitLabRole) {
	g.change(repo, func(p *project) { shares = maps.Clone(p.shares) })
	return shares
}

func getProject(c *gitLabCall) error { return c.sendProject(http.StatusOK) }

type projectSettings struct {
	Name        string `json:"name"`
	Path        string `json:"path"`
	NamespaceID int64  `json:"namespace_id"`
	Visibility  string `json:"visibility"`
}

func createProject(c *gitLabCall) error {
	var body projectSettings
	if err := c.decode(&body); err != nil {
		return err
	}
	namespace := c.namespace("", cmp.Or(body.NamespaceID, 1)) // with no ID, the project is the user's
	if namespace.ID == 0 || namespace.Kind == "group" && c.Role < Maintainer {
		return gitLabInvalid("namespace", "is not valid")
	}
	fullPath := namespace.FullPath + "/" + cmp.Or(body.Path, body.Name)
	repo, err := c.CreateProject(c.r.Context(), fullPath, RepoOptions{Public: body.Visibility == "public"})
	if _, refused := errors.AsType[*refusal](err); refused {
		return gitLabInvalid("path", "has already been taken")
	}
	if err != nil {
		return err
	}
	c.repo = repo
	c.change(repo, func(p *project) { p.internal = body.Visibility == "internal" })
	return c.sendProject(http.StatusCreated)
}

func editProject(c *gitLabCall) error {
	var body projectSettings
	if err := c.decode(&body); err != nil {
		return err
	}
	if body.Visibility != "" {
		if err := c.repo.edit(c.r.Context(), gitea.EditRepoOption{Private: new(body.Visibility != "public")}); err != nil {
			return err
		}
		c.change(c.repo, func(p *project) { p.internal = body.Visibility == "internal" })
	}
	return c.sendProject(http.StatusOK)
}

func shareProject(c *gitLabCall) error {
	var body struct {
		ID   int64      `json:"group_id"`
		Role GitLabRole `json:"group_access"`
	}
	if err := c.decode(&body); err != nil {
		return err
	}
	group := c.namespace("", body.ID)
	switch {
	case group.Kind != "group":
		return gitLabStatus(http.StatusNotFound)
	case body.Role > c.Role:
		return gitLabStatus(http.StatusForbidden)
	case strings.HasPrefix(c.Path(c.repo), group.FullPath+"/"):
		const message = "Project cannot be shared with the group it is in or one of its ancestors."
		return &gitLabError{code: http.StatusConflict, Message: message}
	case c.Shares(c.repo)[group.FullPath] != 0:
		return &gitLabError{code: http.StatusConflict, Message: "Group already shared with this group"}
	}
	c.change(c.repo, func(p *project) { p.shares[group.FullPath] = body.Role })
	return c.send(http.StatusCreated, body)
}

func unshareProject(c *gitLabCall) error {
	group := c.namespace("", c.id()).FullPath
	c.change(c.repo, func(p *project) { delete(p.shares, group) })
	return c.send(http.StatusNoContent, nil)
}

// pushRoles returns the least role that may push to each protected branch; zero for no one.
// As on GitLab, the default branch is protected from the start. Gitea enforces only what Repo.Protect has set.
func (c *gitLabCall) pushRoles() (map[string]GitLabRole, error) {
	defaultBranch, err := c.repo.DefaultBranch(c.r.Context())
	roles := map[string]GitLabRole{defaultBranch: Maintainer}
	c.mu.Lock()
	defer c.mu.Unlock()
	for branch, protection := range c.repo.protections {
		if protection != NoForcePush {
			roles[branch] = 0
		}
	}
	return roles, err
}

func getProjectBranch(c *gitLabCall) error {
	ctx, name := c.r.Context(), c.r.PathValue("branch")
	_, headErr := c.repo.Head(ctx, name)
	if errors.Is(headErr, ErrNoBranch) {
		return gitLabStatus(http.StatusNotFound)
	}
	defaultBranch, defaultErr := c.repo.DefaultBranch(ctx)
	roles, err := c.pushRoles()
	if err := cmp.Or(headErr, defaultErr, err); err != nil {
		return err
	}
	needed, protected := roles[name]
	if !protected {
		needed = Developer
	}
	return c.send(http.StatusOK, struct {
		Name      string `json:"name"`
		Default   bool   `json:"default"`
		Protected bool   `json:"protected"`
		CanPush   bool   `json:"can_push"`
	}{name, name == defaultBranch, protected, needed != 0 && c.Role >= needed})
}

func listProtectedBranches(c *gitLabCall) error {
	type protectionJSON struct {
		Name string       `json:"name"`
		Push []accessJSON `json:"push_access_levels"`
	}
	roles, err := c.pushRoles()
	if err != nil {
		return err
	}
	var listed []protectionJSON
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		listed = append(listed, protectionJSON{name, []accessJSON{{roles[name]}}})
	}
	return sendList(c, listed)
}

func getPushRule(c *gitLabCall) error {
	var rule *PushRule
	c.change(c.repo, func(p *project) { rule = p.pushRule })
	return c.send(http.StatusOK, rule)
}
