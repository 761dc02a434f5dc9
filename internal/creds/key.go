// Package creds decides what the cluster's Git credential should be, and how to get there without a gap.
package creds

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// KeyPair is an SSH key. One that we make lives in memory and in the Secret, never on disk.
type KeyPair struct {
	ssh.Signer
	Private secret.Value
}

// Public returns the public key as authorized_keys has it.
func (k KeyPair) Public() []byte { return ssh.MarshalAuthorizedKey(k.PublicKey()) }

func fingerprint(key ssh.Signer) string {
	if key == nil {
		return ""
	}
	return ssh.FingerprintSHA256(key.PublicKey())
}

// NewKeyPair loads the key that the user supplied, or else makes one. The default is the flux CLI's, ECDSA P-384.
func NewKeyPair(options config.Key) (KeyPair, error) {
	if options.PrivateKeyFile != "" {
		signer, private, err := gitrepo.LoadKey(options.PrivateKeyFile)
		return KeyPair{signer, private}, err
	}
	var key crypto.Signer
	var err error
	switch options.KeyAlgorithm {
	case "ed25519":
		_, key, err = ed25519.GenerateKey(rand.Reader)
	case "rsa":
		key, err = rsa.GenerateKey(rand.Reader, cmp.Or(options.RSABits, 2048))
	default:
		curves := map[string]elliptic.Curve{"p256": elliptic.P256(), "p384": elliptic.P384(), "p521": elliptic.P521()}
		key, err = ecdsa.GenerateKey(curves[cmp.Or(options.ECDSACurve, "p384")], rand.Reader)
	}
	if err != nil {
		return KeyPair{}, fmt.Errorf("making a key: %w", err)
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return KeyPair{}, fmt.Errorf("encoding the key: %w", err)
	}
	signer, err := ssh.NewSignerFromSigner(key)
	return KeyPair{signer, secret.Value(pem.EncodeToMemory(block))}, err
}

// Owner says whose a deploy key is. Its title carries this: the flux CLI's titles
// are the same for two clusters on one path, and so prove nothing.
type Owner struct{ Namespace, Secret, ClusterID string }

const titlePrefix = "fluxstrap "

func (o Owner) suffix() string {
	return fmt.Sprintf(" (Secret %s/%s, cluster %s)", o.Namespace, o.Secret, o.ClusterID)
}

// Title names a key for a cluster that follows a path.
func (o Owner) Title(path string) string { return titleFor(path) + o.suffix() }

func titleFor(path string) string { return fmt.Sprintf("%s%.100s", titlePrefix, render.Dotted(path)) }

// Owns reports whether the key was made for this cluster's Secret.
func (o Owner) Owns(key forge.Key) bool {
	return o.ClusterID != "" && strings.HasPrefix(key.Title, titlePrefix) && strings.HasSuffix(key.Title, o.suffix())
}

// Serves reports whether a key's title, ours or the flux CLI's, says that its cluster follows the path.
func Serves(key forge.Key, path string) bool {
	return strings.HasPrefix(key.Title, titleFor(path)+" (") || strings.HasSuffix(key.Title, "-"+render.Dotted(path)) ||
		path == "." && strings.HasPrefix(key.Title, "flux-system-") && !strings.Contains(key.Title, "-./")
}
