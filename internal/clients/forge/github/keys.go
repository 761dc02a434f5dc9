package github

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/go-github/v60/github"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// Keys lists the deploy keys. A caller who is not an admin gets ErrNotFound.
func (c *client) Keys(ctx context.Context) ([]forge.Key, error) {
	return list[forge.Key](ctx, c, c.path("keys"), nil)
}

// KeysDisabled reports whether the organisation is known to have deploy keys turned off.
// GitHub shows that only to an owner whose token has the scope admin:org.
func (c *client) KeysDisabled(ctx context.Context) bool {
	org, _, err := get[struct {
		Enabled *bool `json:"deploy_keys_enabled_for_repositories"`
	}](ctx, c, "orgs/"+c.repo.Owner)
	return err == nil && org.Enabled != nil && !*org.Enabled
}

// AddKey registers a key, and returns it with its ID.
func (c *client) AddKey(ctx context.Context, key forge.Key) (forge.Key, error) {
	// If read_only is left out, the key can write.
	made, _, err := call[struct{ ID int64 }](ctx, c, http.MethodPost, c.path("keys"),
		&github.Key{Title: &key.Title, Key: &key.Public, ReadOnly: &key.ReadOnly})
	if errors.Is(err, forge.ErrKeyInUse) {
		return forge.FindKey(ctx, c, key, err)
	}
	key.ID = made.ID
	return key, err
}

// DeleteKey removes a key. One that is gone already is no error.
func (c *client) DeleteKey(ctx context.Context, key forge.Key) error {
	_, err := c.api().Repositories.DeleteKey(ctx, c.repo.Owner, c.repo.Name, key.ID)
	return forge.IgnoreNotFound(classify(err))
}
