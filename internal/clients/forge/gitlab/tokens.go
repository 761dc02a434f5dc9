package gitlab

import (
	"context"
	"slices"

	gitlab "gitlab.com/gitlab-org/api/client-go"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

func deployToken(token *gitlab.DeployToken) forge.DeployToken {
	t := forge.DeployToken{ID: token.ID, Name: token.Name, Username: token.Username, Value: secret.Value(token.Token)}
	if token.ExpiresAt != nil {
		t.Expires = *token.ExpiresAt
	}
	return t
}

// Tokens lists the deploy tokens that are neither revoked nor expired. That needs the role Maintainer.
func (c *client) Tokens(ctx context.Context) ([]forge.DeployToken, error) {
	api, options := c.api(ctx), &gitlab.ListProjectDeployTokensOptions{ListOptions: page()}
	listed, err := list(func(next gitlab.PaginationOptionFunc) ([]*gitlab.DeployToken, *gitlab.Response, error) {
		return api.DeployTokens.ListProjectDeployTokens(c.project, options, next)
	})
	var tokens []forge.DeployToken
	for _, token := range listed {
		if !token.Revoked && !token.Expired {
			tokens = append(tokens, deployToken(token))
		}
	}
	return tokens, err
}

// AddToken creates a deploy token that can only fetch, and that does not expire.
// Beside an error it may return the token, which the caller must then delete.
func (c *client) AddToken(ctx context.Context, name string) (forge.DeployToken, error) {
	before, err := c.Tokens(ctx)
	if err != nil {
		return forge.DeployToken{}, err
	}
	options := &gitlab.CreateProjectDeployTokenOptions{Name: &name, Scopes: &[]string{"read_repository"}}
	created, _, err := c.api(ctx).DeployTokens.CreateProjectDeployToken(c.project, options)
	if err != nil {
		return forge.DeployToken{}, classify(err)
	}
	added := deployToken(created)

	// Names need not be unique, so a try whose answer was lost has left a token whose value nobody knows.
	after, err := c.Tokens(ctx)
	for _, other := range after {
		existed := slices.ContainsFunc(before, func(t forge.DeployToken) bool { return t.ID == other.ID })
		if other.Name == name && other.ID != added.ID && !existed {
			if err := c.DeleteToken(ctx, other); err != nil {
				return added, err
			}
		}
	}
	return added, err
}

// DeleteToken removes a deploy token. One that is gone already is no error.
func (c *client) DeleteToken(ctx context.Context, token forge.DeployToken) error {
	_, err := c.api(ctx).DeployTokens.DeleteProjectDeployToken(c.project, token.ID)
	return forge.IgnoreNotFound(classify(err))
}
