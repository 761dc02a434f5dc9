// Package sops decrypts files that SOPS has encrypted for an age or OpenPGP key, and replaces their age key.
//
// It runs no program, reads no key file and calls no key service, because a file may come from someone else.
// SOPS's own library is not used: even its file formats import the clients of every cloud's key service.
// lab/sops checks that both give the same bytes.
package sops

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"filippo.io/age"
	agearmor "filippo.io/age/armor"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// kustomize-controller tells the entries of a decryption Secret apart by these endings.
const (
	AgeSuffix = ".agekey"
	PGPSuffix = ".asc"
)

const byteOrderMark = "\ufeff"

// Key is one private key.
type Key struct {
	// ID is the age recipient, or the OpenPGP fingerprint.
	ID string
	// Text is the key as a Secret stores it, under the name Entry.
	Text  secret.Value
	Entry string

	age age.Identity
	pgp *openpgp.Entity
}

// AgeKeys returns none for a text that does not parse, since the parser's error could quote it.
func AgeKeys(text []byte) (keys []Key) {
	identities, _ := age.ParseIdentities(bytes.NewReader(bytes.TrimPrefix(text, []byte(byteOrderMark))))
	for _, identity := range identities {
		key := Key{age: identity}
		switch id := identity.(type) {
		case *age.X25519Identity:
			key.ID, key.Text = id.Recipient().String(), secret.Value(id.String()+"\n")
		case *age.HybridIdentity: // post-quantum, from Flux 2.9
			key.ID, key.Text = id.Recipient().String(), secret.Value(id.String()+"\n")
		default:
			continue
		}
		key.Entry = fmt.Sprintf("%.62s%s", key.ID, AgeSuffix) // a post-quantum recipient is too long for a name
		keys = append(keys, key)
	}
	return keys
}

// PGPKeys reads the output of gpg --export-secret-keys --armor. Its errors complete a sentence about the text.
func PGPKeys(text []byte) (keys []Key, err error) {
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte(byteOrderMark)), []byte("\r\n"), []byte("\n"))
	ring, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(text))
	if err != nil || len(ring.DecryptionKeys()) == 0 {
		return nil, errors.New("contains no OpenPGP private key that can decrypt, " +
			"as gpg --export-secret-keys --armor writes it")
	}
	for _, key := range ring.DecryptionKeys() {
		id := fmt.Sprintf("%X", key.Entity.PrimaryKey.Fingerprint)
		if key.PrivateKey.Encrypted {
			return nil, fmt.Errorf("contains key %s with a passphrase, which Flux cannot enter", id)
		}
		if !slices.ContainsFunc(keys, func(k Key) bool { return k.ID == id }) {
			keys = append(keys, Key{ID: id, Text: secret.Value(text), Entry: id + PGPSuffix, pgp: key.Entity})
		}
	}
	return keys, nil
}

// Stored returns the keys in the data of a decryption Secret.
func Stored(data map[string]string) (keys []Key) {
	for name, text := range data {
		switch {
		case strings.HasSuffix(name, AgeSuffix):
			keys = append(keys, AgeKeys([]byte(text))...)
		case strings.HasSuffix(name, PGPSuffix):
			found, _ := PGPKeys([]byte(text)) // Flux cannot use that entry either
			keys = append(keys, found...)
		}
	}
	return keys
}

// IsPGP reports whether this is an OpenPGP key.
func (k Key) IsPGP() bool { return k.pgp != nil }

// open returns a file's data key or a share of it, or nil if it was not encrypted for this key.
func (k Key) open(sealed string) []byte {
	var plain io.Reader
	if k.age != nil {
		plain, _ = age.Decrypt(agearmor.NewReader(strings.NewReader(sealed)), k.age)
	} else if block, err := armor.Decode(strings.NewReader(sealed)); err == nil {
		if message, err := openpgp.ReadMessage(block.Body, openpgp.EntityList{k.pgp}, nil, nil); err == nil {
			plain = message.UnverifiedBody
		}
	}
	if plain == nil {
		return nil
	}
	opened, err := io.ReadAll(io.LimitReader(plain, shareSize+1))
	if err != nil {
		return nil
	}
	return opened
}

// Has reports whether one of the keys has an ID.
func Has(keys []Key, id string) bool {
	return slices.ContainsFunc(keys, func(k Key) bool { return k.ID == id })
}
