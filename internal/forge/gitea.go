package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"code.gitea.io/sdk/gitea"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Gitea is a repository on Gitea or Forgejo.
type Gitea struct {
	http *http.Client
	repo config.Repo
}

var _ Forge = (*Gitea)(nil)

// NewGitea returns a client for the repository. With no token it sees what anyone sees.
func NewGitea(base *http.Client, repo config.Repo, credentials Credentials) *Gitea {
	return &Gitea{http: apiHTTP(base, repo.Host, credentials), repo: repo}
}

// api returns a client for one call, since the SDK binds the context to the client.
func (g *Gitea) api(ctx context.Context) *gitea.Client {
	// With no version to ask for or to parse, this cannot fail. Forgejo's numbers are not Gitea's anyway.
	client, _ := gitea.NewClient("https://"+g.repo.Host, gitea.SetHTTPClient(g.http), gitea.SetContext(ctx), gitea.SetGiteaVersion(""))
	return client
}

// pages reads a whole list. Not every list has a Link header, and the server may cut the size of a page.
func pages[T any](read func(gitea.ListOptions) ([]T, *gitea.Response, error)) ([]T, error) {
	var all []T
	for page := 1; ; page++ {
		items, response, err := read(gitea.ListOptions{Page: page, PageSize: 50})
		if err != nil {
			return nil, classifyGitea(response, err)
		}
		all = append(all, items...)
		if total, err := strconv.Atoi(response.Header.Get("X-Total-Count")); len(items) == 0 || err == nil && len(all) >= total {
			return all, nil
		}
	}
}

var sshUser = regexp.MustCompile(`^[\w.-]+`)

// Repository reads the repository. InOrg stays false: the answer does not tell, and no rule for keys hangs on it.
func (g *Gitea) Repository(ctx context.Context) (Repository, error) {
	r, response, err := g.api(ctx).GetRepo(g.repo.Owner, g.repo.Name)
	if err != nil {
		return Repository{}, classifyGitea(response, err)
	}
	owner, name, _ := strings.Cut(r.FullName, "/")
	return Repository{
		ID: r.ID, Repo: config.Repo{Host: g.repo.Host, Owner: owner, Name: name},
		DefaultBranch: r.DefaultBranch, Private: r.Private, Archived: r.Archived,
		SSHUser: sshUser.FindString(strings.TrimPrefix(r.SSHURL, "ssh://")), SSHPort: sshPort(r.SSHURL),
	}, nil
}

// sshPort returns the port in a clone address, if it has one. The host in that address is often left as localhost.
func sshPort(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Port() == "22" {
		return ""
	}
	return u.Port()
}

// Create makes the repository, empty.
func (g *Gitea) Create(ctx context.Context, personal, private bool) error {
	api, options := g.api(ctx), gitea.CreateRepoOption{Name: g.repo.Name, Private: private}
	user, response, err := api.GetMyUserInfo()
	switch err = classifyGitea(response, err); {
	case err != nil && (personal || !Denied(err)): // a token for an organisation needs no scope to read its user
		return err
	case err == nil && strings.EqualFold(user.UserName, g.repo.Owner):
		_, response, err = api.CreateRepo(options)
	case personal:
		return notTheUser(g.repo.Owner)
	default:
		_, response, err = api.CreateOrgRepo(g.repo.Owner, options)
	}
	return created(ctx, g, private, classifyGitea(response, err))
}

// SetPrivate changes who can see the repository.
func (g *Gitea) SetPrivate(ctx context.Context, private bool) error {
	_, response, err := g.api(ctx).EditRepo(g.repo.Owner, g.repo.Name, gitea.EditRepoOption{Private: &private})
	return classifyGitea(response, err)
}

// teamPermission gives a team's access to code in GitHub's words.
func teamPermission(team *gitea.Team) string {
	if team.Permission == gitea.AccessModeOwner || team.Permission == gitea.AccessModeAdmin {
		return "admin"
	}
	return map[string]string{"read": "pull", "write": "push"}[cmp.Or(team.UnitsMap[string(gitea.RepoUnitCode)], string(team.Permission))]
}

// Permission returns what a team holds; empty for none.
func (g *Gitea) Permission(ctx context.Context, name string) (string, error) {
	team, response, err := g.api(ctx).CheckRepoTeam(g.repo.Owner, g.repo.Name, name)
	if team == nil || err != nil {
		return "", classifyGitea(response, err)
	}
	return teamPermission(team), nil
}

// Grant adds the repository to a team's. A team has one permission for all
// of them, so one that has another than was asked for is refused, not changed.
func (g *Gitea) Grant(ctx context.Context, grant Grant) error {
	api := g.api(ctx)
	teams, err := pages(func(page gitea.ListOptions) ([]*gitea.Team, *gitea.Response, error) {
		return api.ListOrgTeams(g.repo.Owner, gitea.ListTeamsOptions{ListOptions: page})
	})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(teams, func(team *gitea.Team) bool { return strings.EqualFold(team.Name, grant.Team) })
	if i < 0 {
		return &Error{Message: g.repo.Owner + " has no such team", kind: ErrNotFound}
	}
	nearest := map[string]string{"triage": "pull", "maintain": "push"}
	if has := teamPermission(teams[i]); has != cmp.Or(nearest[grant.Permission], grant.Permission) {
		return &Error{Message: fmt.Sprintf("on this host a team has the same permission in all its repositories, and this one's is %s", cmp.Or(has, "none"))}
	}
	return classifyGitea(api.AddTeamRepository(teams[i].ID, g.repo.Owner, g.repo.Name))
}

// Rules returns what stands between the caller and a push to the branch.
func (g *Gitea) Rules(ctx context.Context, name string) ([]Rule, error) {
	api, barred := g.api(ctx), false
	branch, response, err := api.GetRepoBranch(g.repo.Owner, g.repo.Name, name)
	switch err = classifyGitea(response, err); {
	case errors.Is(err, ErrNotFound): // a rule also binds the push that makes the branch
	case err != nil, !branch.Protected:
		return nil, err
	default:
		name, barred = cmp.Or(branch.EffectiveBranchProtectionName, name), !branch.UserCanPush
	}
	protection, response, err := api.GetBranchProtection(g.repo.Owner, g.repo.Name, name)
	switch err = classifyGitea(response, err); {
	case barred: // a push that changes only unprotected files gets through
		return []Rule{{Type: "pull_request", Binding: err != nil || protection.UnprotectedFilePatterns == ""}}, nil
	case Denied(err), errors.Is(err, ErrBadToken): // only an admin may read it
		return nil, nil
	case err != nil:
		return nil, err
	case !protection.EnablePush:
		return []Rule{{Type: "creation", Binding: true}}, nil
	case protection.RequireSignedCommits:
		return []Rule{{Type: RuleSignatures, Binding: true}}, nil
	}
	return nil, nil
}
