package gitrepo

import (
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"net"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

func TestAnRSAHostKeyIsKnownWithoutSHA1(t *testing.T) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	key, err := ssh.NewSignerFromKey(private)
	check(t, err)
	modern, err := ssh.NewSignerWithAlgorithms(key.(ssh.AlgorithmSigner), []string{ssh.KeyAlgoRSASHA256})
	check(t, err)
	host := &ssh.ServerConfig{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, errors.New("no") }}
	host.AddHostKey(modern)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _, _, _ = ssh.NewServerConn(conn, host) // it lets nobody in
		}
	}()

	address := listener.Addr().String()
	known := []byte(knownhosts.Line([]string{address}, key.PublicKey()))
	err = TrySSH(t.Context(), once(), "ssh://git@"+address+"/fleet", key, known)
	if !errors.Is(err, ErrKeyRejected) {
		t.Errorf("got %v, want to get as far as our own key", err)
	}
}
