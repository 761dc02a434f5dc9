package githost

import (
	"net/http"
	"slices"

	"code.gitea.io/sdk/gitea"
)

type repoJSON struct {
	ID            int64            `json:"id"`
	Name          string           `json:"name"`
	FullName      string           `json:"full_name"`
	Owner         accountJSON      `json:"owner"`
	Description   string           `json:"description"`
	Private       bool             `json:"private"`
	Visibility    string           `json:"visibility"`
	Archived      bool             `json:"archived"`
	DefaultBranch string           `json:"default_branch"`
	Size          int              `json:"size"`
	HTMLURL       string           `json:"html_url"`
	CloneURL      string           `json:"clone_url"`
	SSHURL        string           `json:"ssh_url"`
	Permissions   *permissionsJSON `json:"permissions,omitempty"`
	// CustomProperties has a multi-select property, which go-github before v64 cannot decode.
	CustomProperties map[string][]string `json:"custom_properties"`
}

type permissionsJSON struct {
	Admin    bool `json:"admin"`
	Maintain bool `json:"maintain"`
	Push     bool `json:"push"`
	Triage   bool `json:"triage"`
	Pull     bool `json:"pull"`
}

// permissionsOf returns what a role such as "push" includes.
func permissionsOf(role string) *permissionsJSON {
	rank := slices.Index([]string{"pull", "triage", "push", "maintain", "admin"}, role)
	return &permissionsJSON{Pull: rank >= 0, Triage: rank >= 1, Push: rank >= 2, Maintain: rank >= 3, Admin: rank >= 4}
}

// permissions are the user's and not the token's, as on GitHub.
func (c caller) permissions() *permissionsJSON {
	switch {
	case c.token == "":
		return nil
	case c.userless():
		return &permissionsJSON{}
	case c.Outsider, c.Role == Reader:
		return permissionsOf("pull")
	case c.Role == Writer:
		return permissionsOf("push")
	default:
		return permissionsOf("admin")
	}
}

func (c *call) sendRepo(code int, permissions *permissionsJSON) error {
	branch, err := c.repo.DefaultBranch(c.r.Context())
	if err != nil {
		return err
	}
	state, fullName := c.repo.snapshot(), c.repo.FullName()
	visibility := "public"
	if state.private {
		visibility = "private"
	}
	page := "https://" + c.r.Host + "/" + fullName
	c.send(code, repoJSON{
		ID: c.repo.id, Name: state.name, FullName: fullName, Owner: c.host.account(state.owner),
		Description: state.description,
		Private:     state.private, Visibility: visibility, Archived: state.archived, DefaultBranch: branch,
		HTMLURL: page, CloneURL: page + ".git", SSHURL: c.repo.SSHURL() + ".git", Permissions: permissions,
		CustomProperties: map[string][]string{"teams": {"platform", "payments"}},
	})
	return nil
}

func getRepo(c *call) error { return c.sendRepo(http.StatusOK, c.permissions()) }

// repoSettings is the body of a request to create or edit a repository.
type repoSettings struct {
	Name          *string `json:"name"`
	Description   *string `json:"description"`
	Private       *bool   `json:"private"`
	Visibility    string  `json:"visibility"`
	Archived      *bool   `json:"archived"`
	DefaultBranch string  `json:"default_branch"`
	AutoInit      bool    `json:"auto_init"`
}

// private returns nil if the request leaves the visibility open.
func (s repoSettings) private() *bool {
	if s.Visibility != "" {
		return new(s.Visibility != "public")
	}
	return s.Private
}

func createRepo(c *call) (err error) {
	var body repoSettings
	if err := c.decode(&body); err != nil {
		return err
	}
	options := RepoOptions{Personal: c.r.PathValue("org") == ""}
	if options.Personal {
		body.Visibility = "" // GitHub documents it for the organisation's route only.
	}
	options.Public = body.private() == nil || !*body.private()
	if err := c.mayCreate(options); err != nil {
		return err
	}
	if body.Name == nil || *body.Name == "" {
		return invalid("Repository creation failed.", "Repository", "name", "name is too short (minimum is 1 character)")
	}
	options.Name = *body.Name
	if body.Description != nil {
		options.Description = *body.Description
	}
	if body.AutoInit {
		options.Files = map[string]string{"README.md": "# " + options.Name + "\n"}
	}
	if c.repo, err = c.host.CreateRepo(c.r.Context(), options); err != nil {
		return err
	}
	return c.sendRepo(http.StatusCreated, c.permissions())
}

func (c *call) mayCreate(options RepoOptions) error {
	need := permission{administration, Write}
	c.accepts(need)
	if c.token == "" {
		return authenticationRequired()
	}
	if !options.Personal {
		if err := c.checkOrg(); err != nil {
			return err
		}
	}
	switch {
	case !c.holds(need, !options.Public) && c.scoped():
		return notFound()
	case !c.holds(need, !options.Public), c.userless() && (options.Personal || c.owner == c.host.User):
		return c.notAccessible()
	case !options.Personal && c.Role != Admin:
		return refuse(http.StatusForbidden, "You need admin access to the organization before adding a repository to it.")
	default:
		return nil
	}
}

func editRepo(c *call) error {
	var body repoSettings
	if err := c.decode(&body); err != nil {
		return err
	}
	if c.repo.snapshot().archived && (body.Archived == nil || *body.Archived) {
		return readOnly()
	}
	ctx := c.r.Context()
	if body.DefaultBranch != "" {
		if _, err := c.repo.Head(ctx, body.DefaultBranch); err != nil {
			return invalid("Validation Failed", "Repository", "default_branch",
				"The branch "+body.DefaultBranch+" was not found.")
		}
		if err := c.repo.setDefaultBranch(ctx, body.DefaultBranch); err != nil {
			return err
		}
	}
	if err := c.repo.edit(ctx, gitea.EditRepoOption{
		Name: body.Name, Description: body.Description, Private: body.private(), Archived: body.Archived,
	}); err != nil {
		return err
	}
	return getRepo(c)
}
