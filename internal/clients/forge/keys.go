package forge

import (
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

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

// Disabled reports whether the key is known to be turned off.
func (k Key) Disabled() bool { return k.Enabled != nil && !*k.Enabled }

// FindKey handles a host that says a key is in use. If this repository has the key, as after an earlier try whose
// answer was lost, it returns that key. Otherwise it returns the refusal.
func FindKey(ctx context.Context, f DeployKeys, key Key, refusal error) (Key, error) {
	keys, _ := f.Keys(ctx)
	if i := slices.IndexFunc(keys, func(k Key) bool { return k.Fingerprint() == key.Fingerprint() }); i >= 0 {
		return keys[i], nil
	}
	return key, refusal
}

var sshUserPattern = regexp.MustCompile(`^[\w.-]+`)

// SSHUserAndPort parses the SSH address that a host reports for cloning. The port is empty if it is the usual one.
// The host name in that address is not used, because administrators often leave it as localhost.
func SSHUserAndPort(address string) (user, port string) {
	user = sshUserPattern.FindString(strings.TrimPrefix(address, "ssh://"))
	u, err := url.Parse(address)
	if err != nil || u.Port() == "22" {
		return user, ""
	}
	return user, u.Port()
}
