package githost

import (
	"fmt"
	"net/http"
	"strconv"
)

type keyJSON struct {
	Key
	URL      string `json:"url"`
	Verified bool   `json:"verified"`
	Enabled  bool   `json:"enabled"`
	AddedBy  string `json:"added_by"`
}

func (c *call) keysEnabled() bool { return c.repo.Owner() != c.host.Org || !c.host.keysDisabled.Load() }

func (c *call) keyJSON(key Key) keyJSON {
	url := c.url(fmt.Sprintf("/repos/%s/keys/%d", c.repo.FullName(), key.ID))
	return keyJSON{Key: key, URL: url, Verified: true, Enabled: c.keysEnabled(), AddedBy: c.host.User}
}

func listKeys(c *call) error {
	keys, err := c.repo.Keys(c.r.Context())
	if err != nil {
		return err
	}
	var listed []keyJSON
	for _, key := range keys {
		listed = append(listed, c.keyJSON(key))
	}
	sendPage(c, listed)
	return nil
}

func createKey(c *call) error {
	key := Key{token: c.token}
	if err := c.decode(&key); err != nil {
		return err
	}
	if !c.keysEnabled() {
		return invalidKey("", "Deploy keys are disabled for this repository")
	}
	key, err := c.repo.AddKey(c.r.Context(), key)
	if err != nil {
		return err
	}
	c.send(http.StatusCreated, c.keyJSON(key))
	return nil
}

func (c *call) findKey() (Key, error) {
	keys, err := c.repo.Keys(c.r.Context())
	if err != nil {
		return Key{}, err
	}
	for _, key := range keys {
		if strconv.FormatInt(key.ID, 10) == c.r.PathValue("key") {
			return key, nil
		}
	}
	return Key{}, notFound()
}

func getKey(c *call) error {
	key, err := c.findKey()
	if err != nil {
		return err
	}
	c.send(http.StatusOK, c.keyJSON(key))
	return nil
}

func deleteKey(c *call) error {
	key, err := c.findKey()
	if err != nil {
		return err
	}
	if err := c.repo.DeleteKey(c.r.Context(), key.ID); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
