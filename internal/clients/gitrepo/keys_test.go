package gitrepo

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

func newSigner(t *testing.T) ssh.Signer {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	check(t, err)
	return signer
}

// serveSSH starts a host that lets every key in. It serves only the repository /fleet.
func serveSSH(t *testing.T, hostKey ssh.Signer) (address string) {
	t.Helper()
	host := &ssh.ServerConfig{
		PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, nil },
	}
	host.AddHostKey(hostKey)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go answerUploadPack(conn, host)
		}
	}()
	return listener.Addr().String()
}

// answerUploadPack ignores errors, because the test sees them on the client's side.
func answerUploadPack(conn net.Conn, host *ssh.ServerConfig) {
	_, channels, _, err := ssh.NewServerConn(conn, host)
	if err != nil {
		return
	}
	for opened := range channels {
		session, requests, err := opened.Accept()
		if err != nil {
			return
		}
		command := <-requests
		_ = command.Reply(true, nil)
		_, _ = new(bytes.Buffer).ReadFrom(session)
		var exit struct{ Status uint32 }
		if !bytes.HasSuffix(command.Payload, []byte("git-upload-pack '/fleet'")) {
			exit.Status = 1
			_, _ = session.Stderr().Write([]byte("Repository not found\n"))
		}
		_, _ = session.SendRequest("exit-status", false, ssh.Marshal(exit))
		_ = session.Close()
	}
}

func TestTrySSHTellsAWrongHostKeyFromARejectedKey(t *testing.T) {
	hostKey := newSigner(t)
	address := serveSSH(t, hostKey)
	for name, c := range map[string]struct {
		repository string
		known      ssh.Signer
		want       error
	}{
		"the key has access":            {"/fleet", hostKey, nil},
		"it is for another repository":  {"/other", hostKey, ErrKeyRejected},
		"the host key is not the known": {"/fleet", newSigner(t), ErrHostKey},
	} {
		knownHosts := knownhosts.Line([]string{address}, c.known.PublicKey())
		err := TrySSH(t.Context(), once(), "ssh://git@"+address+c.repository, newSigner(t), []byte(knownHosts))
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestScanHostKeyReturnsOnlyAKeyOfTheWantedAlgorithm(t *testing.T) {
	hostKey := newSigner(t)
	address := serveSSH(t, hostKey)
	got, err := ScanHostKey(t.Context(), once(), address, []string{ssh.KeyAlgoED25519})
	if err != nil || !bytes.Equal(got.Marshal(), hostKey.PublicKey().Marshal()) {
		t.Errorf("got %v, %v", got, err)
	}
	got, err = ScanHostKey(t.Context(), once(), address, []string{ssh.KeyAlgoECDSA256})
	if !errors.Is(err, ErrHostKey) {
		t.Errorf("with another algorithm: got %v, %v", got, err)
	}
}

func TestLoadKeyNeedsThePassphraseOfAnEncryptedKey(t *testing.T) {
	_, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	file := filepath.Join(t.TempDir(), "identity")

	plain, err := ssh.MarshalPrivateKey(private, "")
	check(t, err)
	check(t, os.WriteFile(file, pem.EncodeToMemory(plain), 0o600))
	_, text, err := LoadKey(file, "")
	if err != nil || text.Reveal() != string(pem.EncodeToMemory(plain)) {
		t.Errorf("the key was not read as it is: %v", err)
	}

	locked, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("hunter2"))
	check(t, err)
	check(t, os.WriteFile(file, pem.EncodeToMemory(locked), 0o600))
	_, _, err = LoadKey(file, "")
	if err == nil || !strings.Contains(err.Error(), "no passphrase") {
		t.Errorf("with a passphrase: got %v", err)
	}
	if _, _, err = LoadKey(file, "wrong"); err == nil {
		t.Error("a wrong passphrase was accepted")
	}
	signer, text, err := LoadKey(file, "hunter2")
	check(t, err)
	stored, err := ssh.ParsePrivateKey([]byte(text.Reveal()))
	check(t, err)
	if public := signer.PublicKey().Marshal(); !bytes.Equal(public, stored.PublicKey().Marshal()) ||
		!bytes.HasSuffix(public, private.Public().(ed25519.PublicKey)) {
		t.Error("another key was loaded")
	}
}
