package gitea

import (
	"context"
	"errors"
	"strings"

	"code.gitea.io/sdk/gitea"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// HostKeys returns none: the API does not publish them.
func (c *client) HostKeys(context.Context) ([]string, error) { return nil, nil }

// KeysDisabled is false: an organisation has no such setting.
func (c *client) KeysDisabled(context.Context) bool { return false }

// titleSuffix sets a key apart from the one that it replaces, since no two may share a title.
func titleSuffix(key forge.Key) string { return " " + key.Fingerprint() }

// Keys lists the deploy keys, under the titles that they were added with.
func (c *client) Keys(ctx context.Context) ([]forge.Key, error) {
	listed, err := pages(func(page gitea.ListOptions) ([]*gitea.DeployKey, *gitea.Response, error) {
		return c.api(ctx).ListDeployKeys(c.repo.Owner, c.repo.Name, gitea.ListDeployKeysOptions{ListOptions: page})
	})
	var keys []forge.Key
	for _, k := range listed {
		key := forge.Key{ID: k.ID, Public: k.Key, ReadOnly: k.ReadOnly}
		key.Title = strings.TrimSuffix(k.Title, titleSuffix(key))
		keys = append(keys, key)
	}
	return keys, err
}

// AddKey registers a key, and returns it with its ID.
func (c *client) AddKey(ctx context.Context, key forge.Key) (forge.Key, error) {
	add := func(title string) error {
		options := gitea.CreateKeyOption{Title: title, Key: key.Public, ReadOnly: key.ReadOnly}
		made, response, err := c.api(ctx).CreateDeployKey(c.repo.Owner, c.repo.Name, options)
		if err == nil {
			key.ID = made.ID
		}
		return classify(response, err)
	}
	err := add(key.Title)
	if errors.Is(err, errTitleInUse) {
		err = add(key.Title + titleSuffix(key))
	}
	if errors.Is(err, forge.ErrKeyInUse) {
		return forge.FindKey(ctx, c, key, err)
	}
	return key, err
}

// DeleteKey removes a key. One that is gone already is no error.
func (c *client) DeleteKey(ctx context.Context, key forge.Key) error {
	return forge.IgnoreNotFound(classify(c.api(ctx).DeleteDeployKey(c.repo.Owner, c.repo.Name, key.ID)))
}
