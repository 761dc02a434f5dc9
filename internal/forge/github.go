package forge

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// GitHub is a repository on github.com or GitHub Enterprise.
type GitHub struct {
	http *http.Client
	repo config.Repo
	// credentials are those that http presents.
	credentials Credentials
}

var _ Forge = (*GitHub)(nil)

// NewGitHub returns a client for the repository. With no token it sees what anyone sees.
func NewGitHub(base *http.Client, repo config.Repo, credentials Credentials) *GitHub {
	return &GitHub{http: apiHTTP(base, apiURL(repo.Host).Host, credentials), repo: repo, credentials: credentials}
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
	r, response, err := call[struct {
		ID                int64
		Name              string
		Owner             struct{ Login, Type string }
		DefaultBranch     string `json:"default_branch"`
		Private, Archived bool
	}](ctx, g, http.MethodGet, "repos/"+g.repo.String(), nil)
	if err != nil {
		return Repository{}, err
	}
	return Repository{
		ID:            r.ID,
		Repo:          config.Repo{Host: g.repo.Host, Owner: r.Owner.Login, Name: r.Name},
		DefaultBranch: r.DefaultBranch,
		Private:       r.Private,
		Archived:      r.Archived,
		InOrg:         r.Owner.Type == "Organization",
		Expires:       tokenExpiry(response),
	}, nil
}

// tokenExpiry ignores a date that is the present time, which GitHub has sent for fine-grained tokens
// (go-github issue 3708).
func tokenExpiry(response *github.Response) time.Time {
	expires := response.TokenExpiration.Time
	if now, err := http.ParseTime(response.Header.Get("Date")); err == nil && expires.Sub(now).Abs() < time.Minute {
		return time.Time{}
	}
	return expires
}

// Create makes the repository, empty.
func (g *GitHub) Create(ctx context.Context, personal, private bool) error {
	// The user's route has no owner: it would put the repository under whoever has the token.
	path := "orgs/" + g.repo.Owner + "/repos"
	user, _, err := get[struct{ Login string }](ctx, g, "user")
	switch {
	case err != nil && !Denied(err): // an installation token is denied, having no user
		return err
	case err == nil && strings.EqualFold(user.Login, g.repo.Owner):
		path = "user/repos"
	case personal:
		return notTheUser(g.repo.Owner)
	}
	err = g.write(ctx, http.MethodPost, path, &github.Repository{Name: &g.repo.Name, Private: &private})
	return created(ctx, g, private, err)
}

// SetPrivate changes who can see the repository.
func (g *GitHub) SetPrivate(ctx context.Context, private bool) error {
	return g.write(ctx, http.MethodPatch, "repos/"+g.repo.String(), &github.Repository{Private: &private})
}

// Permission returns the highest permission that a team has; empty for none.
func (g *GitHub) Permission(ctx context.Context, team string) (string, error) {
	// With any other media type, the answer has no body.
	withBody := func(r *http.Request) { r.Header.Set("Accept", "application/vnd.github.v3.repository+json") }
	path := fmt.Sprintf("orgs/%s/teams/%s/repos/%s", g.repo.Owner, url.PathEscape(team), g.repo)
	r, _, err := call[struct{ Permissions map[string]bool }](ctx, g, http.MethodGet, path, nil, withBody)
	for _, permission := range []string{"admin", "maintain", "push", "triage", "pull"} {
		if r.Permissions[permission] {
			return permission, nil
		}
	}
	return "", unlessGone(err)
}

// Grant gives a team access.
func (g *GitHub) Grant(ctx context.Context, grant Grant) error {
	_, err := g.api().Teams.AddTeamRepoBySlug(ctx, g.repo.Owner, url.PathEscape(grant.Team), g.repo.Owner, g.repo.Name,
		&github.TeamAddTeamRepoOptions{Permission: grant.Permission})
	return classify(err)
}

// HostKeys returns the SSH host keys that the host publishes. Enterprise servers may publish none.
func (g *GitHub) HostKeys(ctx context.Context) ([]string, error) {
	meta, _, err := get[struct {
		Keys []string `json:"ssh_keys"`
	}](ctx, g, "meta")
	return meta.Keys, err
}

func (g *GitHub) path(format string, args ...any) string {
	return "repos/" + g.repo.String() + "/" + fmt.Sprintf(format, args...)
}

// call decodes the answer into a type of our own, which has only the fields that we use. The types of go-github v60
// lack some fields, and fail on newer values of others, such as a list in a repository's custom_properties.
func call[T any](
	ctx context.Context, g *GitHub, method, path string, body any, options ...github.RequestOption,
) (value T, response *github.Response, err error) {
	api := g.api()
	request, err := api.NewRequest(method, path, body, options...)
	if err != nil {
		return value, nil, err
	}
	response, err = api.Do(ctx, request, &value)
	return value, response, classify(err)
}

func (g *GitHub) write(ctx context.Context, method, path string, body any) error {
	_, _, err := call[struct{}](ctx, g, method, path, body)
	return err
}

func get[T any](ctx context.Context, g *GitHub, path string) (value T, nextPage int, err error) {
	value, response, err := call[T](ctx, g, http.MethodGet, path, nil)
	if err != nil {
		return value, 0, err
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
