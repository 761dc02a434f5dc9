package githost

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

type accountJSON struct {
	ID    int64  `json:"id"`
	Login string `json:"login"`
	Type  string `json:"type"`
	// DeployKeys is shown to an organisation's administrators only, if the token has the scope admin:org.
	DeployKeys *bool `json:"deploy_keys_enabled_for_repositories,omitempty"`
}

func (h *Host) account(login string) accountJSON {
	if strings.EqualFold(login, h.Org) {
		return accountJSON{ID: 1, Login: h.Org, Type: "Organization"}
	}
	return accountJSON{ID: 2, Login: h.User, Type: "User"}
}

func getMeta(c *call) error {
	var meta struct {
		Passwords    bool              `json:"verifiable_password_authentication"`
		Keys         []string          `json:"ssh_keys,omitempty"`
		Fingerprints map[string]string `json:"ssh_key_fingerprints,omitempty"`
	}
	if !c.host.hostKeysHidden.Load() {
		names := map[string]string{ssh.KeyAlgoED25519: "SHA256_ED25519", ssh.KeyAlgoECDSA256: "SHA256_ECDSA"}
		meta.Fingerprints = map[string]string{}
		for _, key := range c.host.gitea.hostKeys {
			meta.Keys = append(meta.Keys, authorizedKey(key))
			meta.Fingerprints[names[key.Type()]] = strings.TrimPrefix(ssh.FingerprintSHA256(key), "SHA256:")
		}
	}
	c.send(http.StatusOK, meta)
	return nil
}

func getUser(c *call) error {
	if c.token == "" {
		return authenticationRequired()
	}
	if c.userless() {
		return c.notAccessible()
	}
	c.send(http.StatusOK, c.host.account(c.host.User))
	return nil
}

func getAccount(c *call) error {
	account := c.host.account(c.r.PathValue("login"))
	if !strings.EqualFold(account.Login, c.r.PathValue("login")) {
		return notFound()
	}
	c.send(http.StatusOK, account)
	return nil
}

// checkOrg refuses a call whose path names another organisation, or whose token may not enter this one.
func (c *call) checkOrg() error {
	if !strings.EqualFold(c.r.PathValue("org"), c.host.Org) {
		return notFound()
	}
	if c.NoSSO {
		return c.host.ssoRequired()
	}
	return nil
}

func getOrg(c *call) error {
	if err := c.checkOrg(); err != nil {
		return err
	}
	org := c.host.account(c.host.Org)
	if c.Role == Admin && !c.Outsider && slices.Contains(c.Scopes, "admin:org") {
		org.DeployKeys = new(!c.host.keysDisabled.Load())
	}
	c.send(http.StatusOK, org)
	return nil
}

// putTeamGrant takes any team's name: the lab keeps no list of teams.
func putTeamGrant(c *call) error {
	var body struct {
		Permission string `json:"permission"`
	}
	if err := cmp.Or(c.checkOrg(), c.decode(&body)); err != nil {
		return err
	}
	if c.repo.Owner() != c.host.Org {
		return invalid("Validation Failed", "TeamMember", "repository", "repository is not owned by the organization")
	}
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	c.repo.teams[c.r.PathValue("team")] = cmp.Or(body.Permission, "push")
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func getTeamGrant(c *call) error {
	if err := c.checkOrg(); err != nil {
		return err
	}
	granted := c.repo.TeamPermission(c.r.PathValue("team"))
	if granted == "" {
		return notFound()
	}
	if !strings.Contains(c.r.Header.Get("Accept"), "repository+json") {
		c.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return c.sendRepo(http.StatusOK, permissionsOf(granted))
}
