package sops

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

func TestBothKindsOfAgeKeyAreRead(t *testing.T) {
	classic, classicErr := age.GenerateX25519Identity()
	hybrid, err := age.GenerateHybridIdentity()
	if err := errors.Join(classicErr, err); err != nil {
		t.Fatal(err)
	}
	keys := Stored(map[string]string{
		"keys.agekey": "\ufeff# ours\r\n" + classic.String() + "\r\n" + hybrid.String(), "other": classic.String(),
	})
	if len(keys) != 2 || keys[0].ID != classic.Recipient().String() || keys[1].ID != hybrid.Recipient().String() {
		t.Errorf("got %d keys, or the wrong ones", len(keys))
	}
}

func TestPGPKeys(t *testing.T) {
	export := func(private bool, passphrase string) string {
		entity, err := openpgp.NewEntity("Fleet", "", "fleet@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
		if err == nil && passphrase != "" {
			err = entity.EncryptPrivateKeys([]byte(passphrase), nil)
		}
		var text bytes.Buffer
		encoder, armorErr := armor.Encode(&text, openpgp.PrivateKeyType, nil)
		if err := errors.Join(err, armorErr); err != nil {
			t.Fatal(err)
		}
		if private {
			err = entity.SerializePrivateWithoutSigning(encoder, nil)
		} else {
			err = entity.Serialize(encoder)
		}
		if err := errors.Join(err, encoder.Close()); err != nil {
			t.Fatal(err)
		}
		return text.String()
	}
	for name, row := range map[string]struct{ text, problem string }{
		"a private key":     {export(true, ""), ""},
		"saved on Windows":  {"\ufeff" + strings.ReplaceAll(export(true, ""), "\n", "\r\n"), ""},
		"with a passphrase": {export(true, "secret"), "passphrase"},
		"a public key":      {export(false, ""), "no OpenPGP private key"},
		"empty":             {"", "no OpenPGP private key"},
	} {
		keys, err := PGPKeys([]byte(row.text))
		switch {
		case row.problem == "" && (err != nil || len(keys) != 1 || keys[0].Entry != keys[0].ID+".asc"):
			t.Errorf("%s: got %d keys and %v", name, len(keys), err)
		case row.problem != "" && (err == nil || !strings.Contains(err.Error(), row.problem)):
			t.Errorf("%s: got %v, want %q", name, err, row.problem)
		}
	}
}
