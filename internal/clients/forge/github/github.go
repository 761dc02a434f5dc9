// Package github is the client for the API of github.com and GitHub Enterprise.
package github

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// client calls the API for one repository.
type client struct {
	http *http.Client
	repo config.Repo
	// credentials are those that http presents.
	credentials forge.Credentials
}

// Connect returns the API of a repository. With no token it sees only what is public.
func Connect(base *http.Client, repo config.Repo, credentials forge.Credentials) forge.API {
	c := &client{http: forge.APIHTTP(base, apiURL(repo.Host).Host, credentials), repo: repo, credentials: credentials}
	return forge.API{Settings: c, DeployKeys: c, Webhooks: c, Statuses: c, PullRequests: c, BranchRules: c}
}

// Recognize asks a host whether it is GitHub, and sends no token.
func Recognize(ctx context.Context, base *http.Client, host string) (bool, error) {
	answer, err := forge.AskAnonymously(ctx, base, apiURL(host).String()+"meta")
	// A server in private mode answers with status 401, but with its own headers.
	headers := answer.Header.Get("X-GitHub-Request-Id") + answer.Header.Get("X-GitHub-Enterprise-Version")
	return headers != "" || bytes.Contains(answer.Body, []byte(`"verifiable_password_authentication"`)), err
}

func apiURL(host string) *url.URL {
	if host == config.GitHubHost || strings.HasSuffix(host, ".ghe.com") {
		return &url.URL{Scheme: "https", Host: "api." + host, Path: "/"}
	}
	return &url.URL{Scheme: "https", Host: host, Path: "/api/v3/"}
}

// api returns a new go-github client for each call. A client that is reused remembers an exhausted rate limit.
// It would then fail calls that our transport can delay until the limit ends.
func (c *client) api() *github.Client {
	api := github.NewClient(c.http)
	api.BaseURL = apiURL(c.repo.Host)
	return api
}

// Repository reads the repository.
func (c *client) Repository(ctx context.Context) (forge.Repository, error) {
	r, response, err := call[struct {
		ID                int64
		Name              string
		Owner             struct{ Login, Type string }
		DefaultBranch     string `json:"default_branch"`
		Private, Archived bool
	}](ctx, c, http.MethodGet, "repos/"+c.repo.String(), nil)
	if err != nil {
		return forge.Repository{}, err
	}
	return forge.Repository{
		ID:            r.ID,
		Repo:          config.Repo{Host: c.repo.Host, Owner: r.Owner.Login, Name: r.Name},
		DefaultBranch: r.DefaultBranch,
		Visibility:    config.VisibilityOf(r.Private),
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

// Create creates an empty repository.
func (c *client) Create(ctx context.Context, personal bool, visibility config.Visibility) error {
	// The user's route has no owner: it would put the repository under whoever has the token.
	path := "orgs/" + c.repo.Owner + "/repos"
	user, _, err := get[struct{ Login string }](ctx, c, "user")
	switch {
	case err != nil && !forge.Denied(err): // an installation token has no user, so it is denied
		return err
	case err == nil && strings.EqualFold(user.Login, c.repo.Owner):
		path = "user/repos"
	case personal:
		return forge.NotTheUser(c.repo.Owner)
	}
	settings := &github.Repository{Name: &c.repo.Name, Private: new(visibility != config.Public)}
	return forge.AcceptIfCreated(ctx, c, visibility, c.write(ctx, http.MethodPost, path, settings))
}

// SetVisibility changes who can see the repository.
func (c *client) SetVisibility(ctx context.Context, visibility config.Visibility) error {
	settings := &github.Repository{Private: new(visibility != config.Public)}
	return c.write(ctx, http.MethodPatch, "repos/"+c.repo.String(), settings)
}

// Permission returns the highest permission that a team has; empty for none.
func (c *client) Permission(ctx context.Context, team string) (string, error) {
	// With any other media type, the answer has no body.
	withBody := func(r *http.Request) { r.Header.Set("Accept", "application/vnd.github.v3.repository+json") }
	path := fmt.Sprintf("orgs/%s/teams/%s/repos/%s", c.repo.Owner, url.PathEscape(team), c.repo)
	r, _, err := call[struct{ Permissions map[string]bool }](ctx, c, http.MethodGet, path, nil, withBody)
	for _, permission := range []string{"admin", "maintain", "push", "triage", "pull"} {
		if r.Permissions[permission] {
			return permission, nil
		}
	}
	return "", forge.IgnoreNotFound(err)
}

// Grant gives a team access.
func (c *client) Grant(ctx context.Context, grant forge.Grant) error {
	owner, team := c.repo.Owner, url.PathEscape(grant.Team)
	_, err := c.api().Teams.AddTeamRepoBySlug(ctx, owner, team, owner, c.repo.Name,
		&github.TeamAddTeamRepoOptions{Permission: grant.Permission})
	return classify(err)
}

// HostKeys returns the SSH host keys that the host publishes. Enterprise servers may publish none.
func (c *client) HostKeys(ctx context.Context) ([]string, error) {
	meta, _, err := get[struct {
		Keys []string `json:"ssh_keys"`
	}](ctx, c, "meta")
	return meta.Keys, err
}

func (c *client) path(format string, args ...any) string {
	return "repos/" + c.repo.String() + "/" + fmt.Sprintf(format, args...)
}

// call decodes the answer into a type of our own, which has only the fields that we use. The types of go-github v60
// lack some fields, and fail on newer values of others, such as a list in a repository's custom_properties.
func call[T any](
	ctx context.Context, c *client, method, path string, body any, options ...github.RequestOption,
) (value T, response *github.Response, err error) {
	api := c.api()
	request, err := api.NewRequest(method, path, body, options...)
	if err != nil {
		return value, nil, err
	}
	response, err = api.Do(ctx, request, &value)
	return value, response, classify(err)
}

func (c *client) write(ctx context.Context, method, path string, body any) error {
	_, _, err := call[struct{}](ctx, c, method, path, body)
	return err
}

func get[T any](ctx context.Context, c *client, path string) (value T, nextPage int, err error) {
	value, response, err := call[T](ctx, c, http.MethodGet, path, nil)
	if err != nil {
		return value, 0, err
	}
	return value, response.NextPage, nil
}

func list[T any](ctx context.Context, c *client, path string, filter url.Values) ([]T, error) {
	var all []T
	query := url.Values{"per_page": {"100"}}
	maps.Copy(query, filter)
	for page := 1; page != 0; {
		query.Set("page", strconv.Itoa(page))
		items, next, err := get[[]T](ctx, c, path+"?"+query.Encode())
		if err != nil {
			return nil, err
		}
		all, page = append(all, items...), next
	}
	return all, nil
}
