package gitlab

import (
	"context"
	"errors"

	gitlab "gitlab.com/gitlab-org/api/client-go"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// HostKeys returns none, because the API does not publish them.
func (c *client) HostKeys(context.Context) ([]string, error) { return nil, nil }

// KeysDisabled returns false, because a group has no such setting.
func (c *client) KeysDisabled(context.Context) bool { return false }

func deployKey(key *gitlab.ProjectDeployKey) forge.Key {
	return forge.Key{ID: key.ID, Title: key.Title, Public: key.Key, ReadOnly: !key.CanPush}
}

// Keys lists the deploy keys, which needs the role Maintainer.
func (c *client) Keys(ctx context.Context) ([]forge.Key, error) {
	api, options := c.api(ctx), &gitlab.ListProjectDeployKeysOptions{ListOptions: page()}
	listed, err := list(func(next gitlab.PaginationOptionFunc) ([]*gitlab.ProjectDeployKey, *gitlab.Response, error) {
		return api.DeployKeys.ListProjectDeployKeys(c.project, options, next)
	})
	var keys []forge.Key
	for _, key := range listed {
		keys = append(keys, deployKey(key))
	}
	return keys, err
}

// AddKey registers a key, and returns it with its ID. If the project has the key already, GitLab returns that one.
func (c *client) AddKey(ctx context.Context, key forge.Key) (forge.Key, error) {
	options := &gitlab.AddDeployKeyOptions{Title: &key.Title, Key: &key.Public, CanPush: new(!key.ReadOnly)}
	added, _, err := c.api(ctx).DeployKeys.AddDeployKey(c.project, options)
	err = classify(err)
	switch {
	case errors.Is(err, forge.ErrKeyInUse):
		return forge.FindKey(ctx, c, key, err)
	case err != nil:
		return key, err
	}
	return deployKey(added), nil
}

// DeleteKey removes a key from the project. One that is gone already is no error.
func (c *client) DeleteKey(ctx context.Context, key forge.Key) error {
	_, err := c.api(ctx).DeployKeys.DeleteDeployKey(c.project, key.ID)
	return forge.IgnoreNotFound(classify(err))
}
