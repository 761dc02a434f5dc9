package state

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

var (
	// ErrUntested marks a credential that could not be tried from here.
	ErrUntested = errors.New("not tested")
	// ErrOtherHost marks a token or an App's key that is meant for another host than the target's.
	ErrOtherHost = errors.New("the stored one is for another host")
)

// Credential is the Git Secret, and whether what it holds opens the repository.
type Credential struct {
	// Secret's value is nil if there is none.
	Secret Observed[*corev1.Secret]
	// Key is the Secret's SSH key, if it holds one that parses.
	Key ssh.Signer
	// Test is the host's answer to the Secret's key, token or App.
	Test error
	// Expires is when the Secret's token does; zero for never, or not known.
	Expires time.Time
	// HostKeys are read only for an SSH URL.
	HostKeys Observed[HostKeys]
}

// Rejected reports whether the host is known to turn the credential away.
func (c Credential) Rejected() bool {
	refusals := []error{forge.ErrBadToken, forge.ErrNotInstalled, forge.ErrBadAppKey, ErrOtherHost}
	return gitrepo.Denied(c.Test) ||
		slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(c.Test, refusal) })
}

// PendingName names the Secret in which a key waits for a person to register it.
func PendingName(secretName string) string { return secretName + "-pending" }

// DefaultUsername is the name that the flux CLI stores beside a token. GitHub ignores it.
const DefaultUsername = "git"

// ClusterUsername returns the name to store beside a token. It is empty for a bearer token.
func ClusterUsername(cfg *config.Config) string {
	if cfg.WithBearerToken {
		return ""
	}
	return cmp.Or(cfg.ClusterUsername, cfg.Username, DefaultUsername)
}

// HostKeys are the keys by which the cluster will know the SSH host.
type HostKeys struct {
	// Address is host:port.
	Address string
	Keys    []ssh.PublicKey
	// Scanned says that they are only what the host showed when asked.
	Scanned bool
}

// KnownHosts writes the keys as a known_hosts file.
func (h HostKeys) KnownHosts() []byte {
	var lines []byte
	for _, key := range h.Keys {
		lines = append(lines, knownhosts.Line([]string{h.Address}, key)+"\n"...)
	}
	return lines
}

// KeyPair is an SSH key. One that we make lives in memory and in the Secret, never on disk.
type KeyPair struct {
	ssh.Signer
	Private secret.Value
}

// Public returns the public key as authorized_keys has it.
func (k KeyPair) Public() []byte { return ssh.MarshalAuthorizedKey(k.PublicKey()) }
