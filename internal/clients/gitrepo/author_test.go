package gitrepo

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

func TestSigning(t *testing.T) {
	for program, makeKey := range map[string]func(*server, string) (config.Commit, string){"ssh-keygen": sshKey, "gpg": openPGPKey} {
		t.Run(program, func(t *testing.T) {
			s := newServer(t)
			options, public := makeKey(s, filepath.Join(t.TempDir(), "key"))
			author, err := NewAuthor(options)
			check(t, err)
			if !keyring(program, "other", public).TrustsAuthor(author) ||
				keyring(program, "other").TrustsAuthor(author) {
				t.Error("the author must be trusted by its own key alone")
			}
			r, head := s.fetch()
			signed := change(Edits{"a": {}})
			signed.Author = author
			_, err = r.Push(t.Context(), head, signed)
			check(t, err)
			s.git("verify-commit", "main")

			options.GPGPassphrase, options.SSHSigningPassword = "wrong", "wrong"
			var bad *config.Error
			if _, err := NewAuthor(options); !errors.As(err, &bad) {
				t.Errorf("wrong passphrase: got %v", err)
			}
		})
	}
}

func sshKey(s *server, file string) (config.Commit, string) {
	run(s.t, "ssh-keygen", "-t", "ed25519", "-a", "1", "-N", "right", "-f", file)
	public, err := os.ReadFile(file + ".pub")
	check(s.t, err)
	s.write(".git/signers", "* "+string(public))
	s.git("config", "gpg.ssh.allowedSignersFile", filepath.Join(s.dir, ".git", "signers"))
	return config.Commit{SSHSigningKeyFile: file, SSHSigningPassword: "right"}, string(public)
}

// openPGPKey makes the key in Go, since gpg would start an agent to make one.
func openPGPKey(s *server, file string) (config.Commit, string) {
	entity, err := openpgp.NewEntity("Test", "", "test@example.com", nil)
	check(s.t, err)
	check(s.t, entity.EncryptPrivateKeys([]byte("right"), nil))
	var private, public bytes.Buffer
	armored, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	check(s.t, err)
	check(s.t, errors.Join(entity.Serialize(armored), armored.Close(), entity.SerializePrivateWithoutSigning(&private, nil)))
	check(s.t, errors.Join(os.WriteFile(file, private.Bytes(), 0o600), os.WriteFile(file+".pub", public.Bytes(), 0o600)))
	s.t.Setenv("GNUPGHOME", filepath.Dir(file))
	run(s.t, "gpg", "--batch", "--no-autostart", "--import", file+".pub")
	return config.Commit{GPGKeyRing: file, GPGPassphrase: "right"}, public.String()
}
