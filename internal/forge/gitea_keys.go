package forge

import (
	"context"
	"errors"
	"strings"

	"code.gitea.io/sdk/gitea"
)

// HostKeys returns none: the API does not publish them.
func (g *Gitea) HostKeys(context.Context) ([]string, error) { return nil, nil }

// KeysDisabled is false: an organisation has no such setting.
func (g *Gitea) KeysDisabled(context.Context) bool { return false }

// titleSuffix sets a key apart from the one that it replaces, since no two may share a title.
func titleSuffix(key Key) string { return " " + key.Fingerprint() }

// Keys lists the deploy keys, under the titles that they were added with.
func (g *Gitea) Keys(ctx context.Context) ([]Key, error) {
	listed, err := pages(func(page gitea.ListOptions) ([]*gitea.DeployKey, *gitea.Response, error) {
		return g.api(ctx).ListDeployKeys(g.repo.Owner, g.repo.Name, gitea.ListDeployKeysOptions{ListOptions: page})
	})
	var keys []Key
	for _, k := range listed {
		key := Key{ID: k.ID, Public: k.Key, ReadOnly: k.ReadOnly}
		key.Title = strings.TrimSuffix(k.Title, titleSuffix(key))
		keys = append(keys, key)
	}
	return keys, err
}

// AddKey registers a key, and returns it with its ID.
func (g *Gitea) AddKey(ctx context.Context, key Key) (Key, error) {
	add := func(title string) error {
		made, response, err := g.api(ctx).CreateDeployKey(g.repo.Owner, g.repo.Name, gitea.CreateKeyOption{Title: title, Key: key.Public, ReadOnly: key.ReadOnly})
		if err == nil {
			key.ID = made.ID
		}
		return classifyGitea(response, err)
	}
	err := add(key.Title)
	if errors.Is(err, errTitleInUse) {
		err = add(key.Title + titleSuffix(key))
	}
	if errors.Is(err, ErrKeyInUse) {
		return inUse(ctx, g, key, err)
	}
	return key, err
}

// DeleteKey removes a key. One that is gone already is no error.
func (g *Gitea) DeleteKey(ctx context.Context, key Key) error {
	return unlessGone(classifyGitea(g.api(ctx).DeleteDeployKey(g.repo.Owner, g.repo.Name, key.ID)))
}
