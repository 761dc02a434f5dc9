package forge

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/google/go-github/v60/github"
	"golang.org/x/crypto/ssh"
)

// Key is a deploy key of the repository.
type Key struct {
	ID       int64     `json:"id"`
	Title    string    `json:"title"`
	Public   string    `json:"key"`
	ReadOnly bool      `json:"read_only"`
	LastUsed time.Time `json:"last_used"`
	// Enabled is false if the organisation has turned deploy keys off. Only GitHub sets it.
	Enabled *bool `json:"enabled"`
}

// Fingerprint identifies the key, whatever comment or spacing its text has.
func (k Key) Fingerprint() string {
	public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(k.Public))
	if err != nil {
		return k.Public
	}
	return ssh.FingerprintSHA256(public)
}

// Disabled reports whether the key is known to open nothing.
func (k Key) Disabled() bool { return k.Enabled != nil && !*k.Enabled }

// Keys lists the deploy keys. A caller who is not an admin gets ErrNotFound.
func (g *GitHub) Keys(ctx context.Context) ([]Key, error) {
	return list[Key](ctx, g, g.path("keys"), nil)
}

// KeysDisabled reports whether the organisation is known to have deploy keys turned off.
// GitHub shows that only to an owner whose token has the scope admin:org.
func (g *GitHub) KeysDisabled(ctx context.Context) bool {
	org, _, err := get[struct {
		Enabled *bool `json:"deploy_keys_enabled_for_repositories"`
	}](ctx, g, "orgs/"+g.repo.Owner)
	return err == nil && org.Enabled != nil && !*org.Enabled
}

// AddKey registers a key, and returns it with its ID.
func (g *GitHub) AddKey(ctx context.Context, key Key) (Key, error) {
	// Left out, read_only would mean a key that can write.
	made, _, err := call[struct{ ID int64 }](ctx, g, http.MethodPost, g.path("keys"),
		&github.Key{Title: &key.Title, Key: &key.Public, ReadOnly: &key.ReadOnly})
	if errors.Is(err, ErrKeyInUse) {
		return inUse(ctx, g, key, err)
	}
	key.ID = made.ID
	return key, err
}

// inUse returns the key if it is in use here, as when an earlier try landed and its answer was lost; or else the refusal.
func inUse(ctx context.Context, f DeployKeys, key Key, refusal error) (Key, error) {
	keys, _ := f.Keys(ctx)
	if i := slices.IndexFunc(keys, func(k Key) bool { return k.Fingerprint() == key.Fingerprint() }); i >= 0 {
		return keys[i], nil
	}
	return key, refusal
}

// DeleteKey removes a key. One that is gone already is no error.
func (g *GitHub) DeleteKey(ctx context.Context, key Key) error {
	_, err := g.api().Repositories.DeleteKey(ctx, g.repo.Owner, g.repo.Name, key.ID)
	return unlessGone(classify(err))
}
