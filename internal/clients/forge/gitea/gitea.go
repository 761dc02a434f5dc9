// Package gitea is the client for the API of Gitea and Forgejo.
package gitea

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"code.gitea.io/sdk/gitea"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// client calls the API for one repository.
type client struct {
	http *http.Client
	repo config.Repo
}

// Connect returns the API of a repository. With no token it sees only what is public.
func Connect(base *http.Client, repo config.Repo, credentials forge.Credentials) forge.API {
	c := &client{http: forge.APIHTTP(base, repo.Host, credentials), repo: repo}
	return forge.API{Settings: c, DeployKeys: c, Webhooks: c, Statuses: c, PullRequests: c, BranchRules: c}
}

// Recognize asks a host whether it is Gitea or Forgejo, and sends no token.
func Recognize(ctx context.Context, base *http.Client, host string) (bool, error) {
	answer, err := forge.AskAnonymously(ctx, base, "https://"+host+"/api/v1/version")
	hasVersion := answer.Status == http.StatusOK && bytes.HasPrefix(answer.Body, []byte(`{"version":`))
	return hasVersion || bytes.Contains(answer.Body, []byte("Only signed in user is allowed to call APIs")), err
}

// api returns a client for one call, since the SDK binds the context to the client.
func (c *client) api(ctx context.Context) *gitea.Client {
	// With no version to ask for or to parse, this cannot fail. Forgejo's numbers are not Gitea's anyway.
	api, _ := gitea.NewClient("https://"+c.repo.Host,
		gitea.SetHTTPClient(c.http), gitea.SetContext(ctx), gitea.SetGiteaVersion(""))
	return api
}

// pages reads a whole list. Not every list has a Link header, and the server may reduce the size of a page.
func pages[T any](read func(gitea.ListOptions) ([]T, *gitea.Response, error)) ([]T, error) {
	var all []T
	for page := 1; ; page++ {
		items, response, err := read(gitea.ListOptions{Page: page, PageSize: 50})
		if err != nil {
			return nil, classify(response, err)
		}
		all = append(all, items...)
		total, err := strconv.Atoi(response.Header.Get("X-Total-Count"))
		if len(items) == 0 || err == nil && len(all) >= total {
			return all, nil
		}
	}
}

// Repository reads the repository. InOrg stays false: the answer does not say, and only GitHub needs it.
func (c *client) Repository(ctx context.Context) (forge.Repository, error) {
	r, response, err := c.api(ctx).GetRepo(c.repo.Owner, c.repo.Name)
	if err != nil {
		return forge.Repository{}, classify(response, err)
	}
	owner, name, _ := strings.Cut(r.FullName, "/")
	user, port := forge.SSHUserAndPort(r.SSHURL)
	return forge.Repository{
		ID: r.ID, Repo: config.Repo{Host: c.repo.Host, Owner: owner, Name: name},
		DefaultBranch: r.DefaultBranch, Visibility: config.VisibilityOf(r.Private), Archived: r.Archived,
		SSHUser: user, SSHPort: port,
	}, nil
}

// Create creates an empty repository.
func (c *client) Create(ctx context.Context, personal bool, visibility config.Visibility) error {
	api, options := c.api(ctx), gitea.CreateRepoOption{Name: c.repo.Name, Private: visibility != config.Public}
	user, response, err := api.GetMyUserInfo()
	err = classify(response, err)
	switch {
	case err != nil && (personal || !forge.Denied(err)): // creating in an organisation needs no scope for the user
		return err
	case err == nil && strings.EqualFold(user.UserName, c.repo.Owner):
		_, response, err = api.CreateRepo(options)
	case personal:
		return forge.NotTheUser(c.repo.Owner)
	default:
		_, response, err = api.CreateOrgRepo(c.repo.Owner, options)
	}
	return forge.AcceptIfCreated(ctx, c, visibility, classify(response, err))
}

// SetVisibility changes who can see the repository.
func (c *client) SetVisibility(ctx context.Context, visibility config.Visibility) error {
	settings := gitea.EditRepoOption{Private: new(visibility != config.Public)}
	_, response, err := c.api(ctx).EditRepo(c.repo.Owner, c.repo.Name, settings)
	return classify(response, err)
}

// teamPermission gives a team's access to code in GitHub's words.
func teamPermission(team *gitea.Team) string {
	if team.Permission == gitea.AccessModeOwner || team.Permission == gitea.AccessModeAdmin {
		return "admin"
	}
	access := cmp.Or(team.UnitsMap[string(gitea.RepoUnitCode)], string(team.Permission))
	return map[string]string{"read": "pull", "write": "push"}[access]
}

// Permission returns the permission of a team; empty for none.
func (c *client) Permission(ctx context.Context, name string) (string, error) {
	team, response, err := c.api(ctx).CheckRepoTeam(c.repo.Owner, c.repo.Name, name)
	if team == nil || err != nil {
		return "", classify(response, err)
	}
	return teamPermission(team), nil
}

// Grant adds the repository to a team. A team has one permission for all its repositories,
// so Grant refuses a team whose permission differs, and does not change it.
func (c *client) Grant(ctx context.Context, grant forge.Grant) error {
	api := c.api(ctx)
	teams, err := pages(func(page gitea.ListOptions) ([]*gitea.Team, *gitea.Response, error) {
		return api.ListOrgTeams(c.repo.Owner, gitea.ListTeamsOptions{ListOptions: page})
	})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(teams, func(team *gitea.Team) bool { return strings.EqualFold(team.Name, grant.Team) })
	if i < 0 {
		return &forge.Error{Message: c.repo.Owner + " has no such team", Kind: forge.ErrNotFound}
	}
	nearest := map[string]string{"triage": "pull", "maintain": "push"}
	if has := teamPermission(teams[i]); has != cmp.Or(nearest[grant.Permission], grant.Permission) {
		const problem = "on this host a team has the same permission in all its repositories, and this one's is "
		return &forge.Error{Message: problem + cmp.Or(has, "none")}
	}
	return classify(api.AddTeamRepository(teams[i].ID, c.repo.Owner, c.repo.Name))
}

// Rules returns the rules that may reject a push to the branch.
func (c *client) Rules(ctx context.Context, name string, _ forge.Author) ([]forge.Rule, error) {
	api, barred := c.api(ctx), false
	branch, response, err := api.GetRepoBranch(c.repo.Owner, c.repo.Name, name)
	err = classify(response, err)
	switch {
	case errors.Is(err, forge.ErrNotFound): // a rule also applies to the push that creates the branch
	case err != nil, !branch.Protected:
		return nil, err
	default:
		name, barred = cmp.Or(branch.EffectiveBranchProtectionName, name), !branch.UserCanPush
	}
	protection, response, err := api.GetBranchProtection(c.repo.Owner, c.repo.Name, name)
	err = classify(response, err)
	switch {
	case barred: // a push that changes only unprotected files gets through
		binding := err != nil || protection.UnprotectedFilePatterns == ""
		return []forge.Rule{{Type: "pull_request", Binding: binding}}, nil
	case forge.Denied(err), errors.Is(err, forge.ErrBadToken): // only an admin may read it
		return nil, nil
	case err != nil:
		return nil, err
	case !protection.EnablePush:
		return []forge.Rule{{Type: "creation", Binding: true}}, nil
	case protection.RequireSignedCommits:
		return []forge.Rule{{Type: forge.RuleSignatures, Binding: true}}, nil
	}
	return nil, nil
}
