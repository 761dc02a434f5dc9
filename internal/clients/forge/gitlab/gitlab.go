// Package gitlab is the client for the API of gitlab.com and of self-managed GitLab.
package gitlab

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	gitlab "gitlab.com/gitlab-org/api/client-go"
	"golang.org/x/time/rate"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// client calls the API for one project.
type client struct {
	http *http.Client
	repo config.Repo
	// project is the project's full path, which the API accepts in place of its ID.
	project string
}

// Connect returns the API of a project. With no token it sees only what is public.
func Connect(base *http.Client, repo config.Repo, credentials forge.Credentials) forge.API {
	c := &client{http: forge.APIHTTP(base, repo.Host, credentials), repo: repo, project: repo.String()}
	return forge.API{
		Settings: c, DeployKeys: c, DeployTokens: c, Webhooks: c, Statuses: c, PullRequests: c, BranchRules: c,
	}
}

// Recognize asks a host whether it is GitLab, and sends no token.
func Recognize(ctx context.Context, base *http.Client, host string) (bool, error) {
	answer, err := forge.AskAnonymously(ctx, base, "https://"+host+"/api/v4/version")
	inItsWords := answer.Status == http.StatusUnauthorized && bytes.Contains(answer.Body, []byte(`"401 Unauthorized"`))
	return answer.Header.Get("X-Gitlab-Meta") != "" || inItsWords, err
}

// api returns an SDK client for one call. Our transport adds the token, repeats requests and obeys rate limits.
func (c *client) api(ctx context.Context) *gitlab.Client {
	// This fails only for a URL that does not parse, and the host has been validated.
	api, _ := gitlab.NewAuthSourceClient(gitlab.Unauthenticated{},
		gitlab.WithBaseURL("https://"+c.repo.Host+"/api/v4"), gitlab.WithHTTPClient(c.http),
		gitlab.WithoutRetries(), gitlab.WithCustomLimiter(rate.NewLimiter(rate.Inf, 0)),
		gitlab.WithRequestOptions(gitlab.WithContext(ctx)))
	return api
}

// page is the largest page of a list.
func page() gitlab.ListOptions { return gitlab.ListOptions{PerPage: 100} }

// list reads all pages of a list.
func list[T any](read func(next gitlab.PaginationOptionFunc) ([]T, *gitlab.Response, error)) ([]T, error) {
	all, err := gitlab.ScanAndCollect(read)
	return all, classify(err)
}

func (c *client) getProject(ctx context.Context) (*gitlab.Project, error) {
	project, _, err := c.api(ctx).Projects.GetProject(c.project, nil)
	return project, classify(err)
}

// Repository reads the project, and then the token.
func (c *client) Repository(ctx context.Context) (forge.Repository, error) {
	project, err := c.getProject(ctx)
	if err != nil {
		return forge.Repository{}, err
	}
	owner, name := path.Split(project.PathWithNamespace)
	r := forge.Repository{
		ID:            project.ID,
		Repo:          config.Repo{Host: c.repo.Host, Owner: strings.TrimSuffix(owner, "/"), Name: name},
		DefaultBranch: project.DefaultBranch,
		Visibility:    config.Visibility(project.Visibility),
		Archived:      project.Archived,
	}
	if r.Visibility == "" { // GitLab shows fewer fields to a caller with no token, who sees only public projects
		r.Visibility = config.Public
	}
	r.SSHUser, r.SSHPort = forge.SSHUserAndPort(project.SSHURLToRepo)
	c.describeToken(ctx, &r)
	return r, nil
}

// describeToken adds what GitLab says of the token. A failure is ignored: these facts only improve the checks.
func (c *client) describeToken(ctx context.Context, r *forge.Repository) {
	token, response, err := c.api(ctx).PersonalAccessTokens.GetSinglePersonalAccessToken()
	if err != nil {
		r.ShortLivedToken = response != nil && response.StatusCode == http.StatusBadRequest // an OAuth token
		return
	}
	if token.ExpiresAt != nil {
		r.Expires = time.Time(*token.ExpiresAt)
	}
	// A fine-grained token has neither scope, and may be able to write.
	r.ReadOnlyToken = slices.Contains(token.Scopes, "read_api") && !slices.Contains(token.Scopes, "api")
}

// Create creates an empty project. The group must exist.
func (c *client) Create(ctx context.Context, personal bool, visibility config.Visibility) error {
	api := c.api(ctx)
	// Without the ID of a namespace, GitLab would create the project under the token's user.
	namespace, _, err := api.Namespaces.GetNamespace(c.repo.Owner)
	err = classify(err)
	switch {
	case personal && (errors.Is(err, forge.ErrNotFound) || err == nil && namespace.Kind != "user"):
		return forge.NotTheUser(c.repo.Owner)
	case errors.Is(err, forge.ErrNotFound):
		message := "the group " + c.repo.Owner + " does not exist, or the token's user is not a member of it"
		return &forge.Error{Message: message, Status: http.StatusNotFound, Kind: forge.ErrNotFound}
	case err != nil:
		return err
	}
	_, _, err = api.Projects.CreateProject(&gitlab.CreateProjectOptions{
		Path: &c.repo.Name, NamespaceID: &namespace.ID, Visibility: new(gitlab.VisibilityValue(visibility)),
	})
	return forge.AcceptIfCreated(ctx, c, visibility, classify(err))
}

// SetVisibility changes who can see the project.
func (c *client) SetVisibility(ctx context.Context, visibility config.Visibility) error {
	settings := &gitlab.EditProjectOptions{Visibility: new(gitlab.VisibilityValue(visibility))}
	_, _, err := c.api(ctx).Projects.EditProject(c.project, settings)
	return classify(err)
}
