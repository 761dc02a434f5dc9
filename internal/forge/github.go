// Package forge speaks to GitHub's API about one repository.
package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// GitHub is a repository on github.com or GitHub Enterprise.
type GitHub struct {
	api  *github.Client
	repo config.Repo
}

// New returns a client for the repository. With no token it sees what anyone sees.
func New(base *http.Client, repo config.Repo, token secret.Value) *GitHub {
	api := &url.URL{Scheme: "https", Host: repo.Host, Path: "/api/v3/"}
	if repo.Host == config.GitHubHost || strings.HasSuffix(repo.Host, ".ghe.com") {
		api.Host, api.Path = "api."+repo.Host, "/"
	}
	if token != "" {
		base = withAuth(base, api.Host, "Bearer "+token.Reveal())
	}
	client := github.NewClient(base)
	client.BaseURL = api
	return &GitHub{api: client, repo: repo}
}

// Repository is what GitHub says of a repository, and of the token that asked.
type Repository struct {
	ID int64
	// Repo is the present name, which after a rename is not the one asked for.
	Repo          config.Repo
	DefaultBranch string
	Private       bool
	Archived      bool
	InOrg         bool
	// Expires is when the token does; zero for never.
	Expires time.Time
}

// Repository reads the repository.
func (g *GitHub) Repository(ctx context.Context) (Repository, error) {
	r, response, err := g.api.Repositories.Get(ctx, g.repo.Owner, g.repo.Name)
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
	user, _, err := g.api.Users.Get(ctx, "")
	switch err = classify(err); {
	case err != nil && !Denied(err): // an installation token is denied, having no user
		return err
	case err == nil && strings.EqualFold(user.GetLogin(), g.repo.Owner):
		org = ""
	case personal:
		return &Error{Message: fmt.Sprintf("the token is not %s's, so it cannot create that user's repository", g.repo.Owner), kind: ErrForbidden}
	}
	_, _, err = g.api.Repositories.Create(ctx, org, &github.Repository{Name: &g.repo.Name, Private: &private})
	return classify(err)
}

// SetPrivate changes who can see the repository.
func (g *GitHub) SetPrivate(ctx context.Context, private bool) error {
	_, _, err := g.api.Repositories.Edit(ctx, g.repo.Owner, g.repo.Name, &github.Repository{Private: &private})
	return classify(err)
}

// Grant is a team's access to the repository.
type Grant struct{ Team, Permission string }

// Permission returns the highest permission that a team holds; empty for none.
func (g *GitHub) Permission(ctx context.Context, team string) (string, error) {
	r, _, err := g.api.Teams.IsTeamRepoBySlug(ctx, g.repo.Owner, url.PathEscape(team), g.repo.Owner, g.repo.Name)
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
	_, err := g.api.Teams.AddTeamRepoBySlug(ctx, g.repo.Owner, url.PathEscape(grant.Team), g.repo.Owner, g.repo.Name,
		&github.TeamAddTeamRepoOptions{Permission: grant.Permission})
	return classify(err)
}

// HostKeys returns the SSH host keys that the host publishes. Enterprise servers may publish none.
func (g *GitHub) HostKeys(ctx context.Context) ([]string, error) {
	meta, _, err := g.api.Meta.Get(ctx)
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
	request, err := g.api.NewRequest(http.MethodGet, path, nil)
	if err != nil {
		return value, 0, err
	}
	response, err := g.api.Do(ctx, request, &value)
	if err != nil {
		return value, 0, classify(err)
	}
	return value, response.NextPage, nil
}

func list[T any](ctx context.Context, g *GitHub, path string) ([]T, error) {
	var all []T
	for page := 1; page != 0; {
		items, next, err := get[[]T](ctx, g, fmt.Sprintf("%s?per_page=100&page=%d", path, page))
		if err != nil {
			return nil, err
		}
		all, page = append(all, items...), next
	}
	return all, nil
}
