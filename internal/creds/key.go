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

	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func fingerprint(key ssh.Signer) string {
	if key == nil {
		return ""
	}
	return ssh.FingerprintSHA256(key.PublicKey())
}

// NewKeyPair makes a key. The default is the flux CLI's, ECDSA P-384.
func NewKeyPair(options config.Key) (state.KeyPair, error) {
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
		return state.KeyPair{}, fmt.Errorf("making a key: %w", err)
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return state.KeyPair{}, fmt.Errorf("encoding the key: %w", err)
	}
	signer, err := ssh.NewSignerFromSigner(key)
	return state.KeyPair{Signer: signer, Private: secret.Value(pem.EncodeToMemory(block))}, err
}
