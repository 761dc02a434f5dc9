package githost

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"code.gitea.io/sdk/gitea"
	"golang.org/x/crypto/ssh"
)

// Key is a deploy key.
type Key struct {
	ID    int64  `json:"id"`
	Title string `json:"title"`
	// Key is the public key, as type and content with no comment.
	Key      string    `json:"key"`
	ReadOnly bool      `json:"read_only"`
	Created  time.Time `json:"created_at"`

	// token is the one that made the key, if the API did.
	token string
}

// Keys returns the deploy keys.
func (r *Repo) Keys(ctx context.Context) ([]Key, error) {
	var keys []Key
	err := r.host.gitea.call(ctx, "list deploy keys", func(api *gitea.Client) error {
		for page := 1; ; page++ {
			listed, _, err := api.ListDeployKeys(r.Owner(), r.Name(),
				gitea.ListDeployKeysOptions{ListOptions: gitea.ListOptions{Page: page, PageSize: giteaPage}})
			for _, key := range listed {
				keys = append(keys, r.keyFrom(key))
			}
			if err != nil || len(listed) < giteaPage {
				return err
			}
		}
	})
	return keys, err
}

func (r *Repo) keyFrom(key *gitea.DeployKey) Key {
	title := strings.TrimSuffix(key.Title, " "+key.Fingerprint)
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	return Key{ID: key.ID, Title: title, Key: strings.TrimSpace(key.Key), ReadOnly: key.ReadOnly, Created: key.Created.UTC(), token: r.keyTokens[key.ID]}
}

// AddKey registers a deploy key from its Title, Key and ReadOnly. A key can be on one repository of a host only.
func (r *Repo) AddKey(ctx context.Context, key Key) (Key, error) {
	public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key.Key))
	if err != nil {
		return Key{}, invalidKey("key", "key is invalid. You must supply a key in OpenSSH public key format")
	}
	r.host.changes.Lock()
	defer r.host.changes.Unlock()
	if err := r.host.checkUnused(ctx, authorizedKey(public)); err != nil {
		return Key{}, err
	}
	var created *gitea.DeployKey
	err = r.host.gitea.call(ctx, "add a deploy key", func(api *gitea.Client) (err error) {
		// Gitea wants titles to be unique and GitHub does not, so each gets a suffix that keyFrom takes off.
		title := key.Title + " " + ssh.FingerprintSHA256(public)
		created, _, err = api.CreateDeployKey(r.Owner(), r.Name(),
			gitea.CreateKeyOption{Title: title, Key: authorizedKey(public), ReadOnly: key.ReadOnly})
		return err
	})
	if err != nil {
		return Key{}, err
	}
	r.host.mu.Lock()
	r.keyTokens[created.ID] = key.token
	r.host.mu.Unlock()
	return r.keyFrom(created), nil
}

func (h *Host) checkUnused(ctx context.Context, public string) error {
	for _, repo := range h.allRepos() {
		keys, err := repo.Keys(ctx)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(keys, func(key Key) bool { return key.Key == public }) {
			return invalidKey("key", "key is already in use")
		}
	}
	return nil
}

// DeleteKey removes a deploy key, which then no longer opens SSH.
func (r *Repo) DeleteKey(ctx context.Context, id int64) error {
	return r.host.gitea.call(ctx, fmt.Sprintf("delete deploy key %d", id), func(api *gitea.Client) error {
		_, err := api.DeleteDeployKey(r.Owner(), r.Name(), id)
		return err
	})
}
