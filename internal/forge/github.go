package forge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// GitHub is a repository on github.com or GitHub Enterprise.
type GitHub struct {
	http *http.Client
	repo config.Repo
}

var _ Forge = (*GitHub)(nil)

// NewGitHub returns a client for the repository. With no token it sees what anyone sees.
func NewGitHub(base *http.Client, repo config.Repo, credentials Credentials) *GitHub {
	return &GitHub{http: apiHTTP(base, apiURL(repo.Host).Host, credentials), repo: repo}
}

func apiURL(host string) *url.URL {
	if host == config.GitHubHost || strings.HasSuffix(host, ".ghe.com") {
		return &url.URL{Scheme: "https", Host: "api." + host, Path: "/"}
	}
	return &url.URL{Scheme: "https", Host: host, Path: "/api/v3/"}
}

// api returns a client for one call. One that is kept remembers a spent
// rate limit, and then fails calls that the transport would have held back until its end.
func (g *GitHub) api() *github.Client {
	client := github.NewClient(g.http)
	client.BaseURL = apiURL(g.repo.Host)
	return client
}

// Repository reads the repository.
func (g *GitHub) Repository(ctx context.Context) (Repository, error) {
	r, response, err := g.api().Repositories.Get(ctx, g.repo.Owner, g.repo.Name)
	if err != nil {
		return Repository{}, classify(err)
	}
	return Repository{
		ID:            r.GetID(),
		Repo:          config.Repo{Host: g.repo.Host, Owner: r.GetOwner().GetLogin(), Name: r.GetName()},
		DefaultBranch: r.GetDefaultBranch(),
		Private:       r.GetPrivate(),
		Archived:      r.GetArchived(),
		InOrg:         r.GetOwner().GetType() == "Organization",
		Expires:       response.TokenExpiration.Time,
	}, nil
}

// Create makes the repository, empty.
func (g *GitHub) Create(ctx context.Context, personal, private bool) error {
	// The user's route has no owner: it would put the repository under whoever holds the token.
	org := g.repo.Owner
	user, _, err := g.api().Users.Get(ctx, "")
	switch err = classify(err); {
	case err != nil && !Denied(err): // an installation token is denied, having no user
		return err
	case err == nil && strings.EqualFold(user.GetLogin(), g.repo.Owner):
		org = ""
	case personal:
		return notTheUser(g.repo.Owner)
	}
	_, _, err = g.api().Repositories.Create(ctx, org, &github.Repository{Name: &g.repo.Name, Private: &private})
	return created(ctx, g, private, classify(err))
}

// SetPrivate changes who can see the repository.
func (g *GitHub) SetPrivate(ctx context.Context, private bool) error {
	_, _, err := g.api().Repositories.Edit(ctx, g.repo.Owner, g.repo.Name, &github.Repository{Private: &private})
	return classify(err)
}

// Permission returns the highest permission that a team holds; empty for none.
func (g *GitHub) Permission(ctx context.Context, team string) (string, error) {
	r, _, err := g.api().Teams.IsTeamRepoBySlug(ctx, g.repo.Owner, url.PathEscape(team), g.repo.Owner, g.repo.Name)
	if err = classify(err); err != nil && !errors.Is(err, ErrNotFound) {
		return "", err
	}
	for _, permission := range []string{"admin", "maintain", "push", "triage", "pull"} {
		if r.GetPermissions()[permission] {
			return permission, nil
		}
	}
	return "", nil
}

// Grant gives a team access.
func (g *GitHub) Grant(ctx context.Context, grant Grant) error {
	_, err := g.api().Teams.AddTeamRepoBySlug(ctx, g.repo.Owner, url.PathEscape(grant.Team), g.repo.Owner, g.repo.Name,
		&github.TeamAddTeamRepoOptions{Permission: grant.Permission})
	return classify(err)
}

// HostKeys returns the SSH host keys that the host publishes. Enterprise servers may publish none.
func (g *GitHub) HostKeys(ctx context.Context) ([]string, error) {
	meta, _, err := g.api().Meta.Get(ctx)
	if err != nil {
		return nil, classify(err)
	}
	return meta.SSHKeys, nil
}

func (g *GitHub) path(format string, args ...any) string {
	return "repos/" + g.repo.String() + "/" + fmt.Sprintf(format, args...)
}

// get decodes into our own types, where go-github v60's lack a field or fail on a newer answer.
func get[T any](ctx context.Context, g *GitHub, path string) (value T, nextPage int, err error) {
	api := g.api()
	request, err := api.NewRequest(http.MethodGet, path, nil)
	if err != nil {
		return value, 0, err
	}
	response, err := api.Do(ctx, request, &value)
	if err != nil {
		return value, 0, classify(err)
	}
	return value, response.NextPage, nil
}

func list[T any](ctx context.Context, g *GitHub, path string, filter url.Values) ([]T, error) {
	var all []T
	query := url.Values{"per_page": {"100"}}
	maps.Copy(query, filter)
	for page := 1; page != 0; {
		query.Set("page", strconv.Itoa(page))
		items, next, err := get[[]T](ctx, g, path+"?"+query.Encode())
		if err != nil {
			return nil, err
		}
		all, page = append(all, items...), next
	}
	return all, nil
}
