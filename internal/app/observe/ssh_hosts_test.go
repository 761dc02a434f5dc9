package observe

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newEd25519() (ed25519.PrivateKey, ssh.Signer) {
	private := ed25519.NewKeyFromSeed([]byte(rand.Text() + "padded"))
	return private, orPanic(ssh.NewSignerFromKey(private))
}

// acceptAll serves each connection until the test ends.
func acceptAll(t *testing.T, listener net.Listener, serve func(net.Conn)) string {
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

// serveSSH starts a host with an empty repository. Like Azure DevOps, it lets in the first key that is offered,
// and only then decides what that key may do.
func serveSSH(t *testing.T, may func(key []byte, command string) bool, hostKeys ...ssh.Signer) string {
	host := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		return &ssh.Permissions{Extensions: map[string]string{"key": string(key.Marshal())}}, nil
	}}
	for _, key := range hostKeys {
		host.AddHostKey(key)
	}
	return acceptAll(t, orPanic(net.Listen("tcp", "127.0.0.1:0")), func(conn net.Conn) {
		client, channels, _, err := ssh.NewServerConn(conn, host)
		if err != nil {
			return
		}
		for opened := range channels {
			session, requests, _ := opened.Accept()
			command := <-requests
			_ = command.Reply(true, nil)
			exit := struct{ Status uint32 }{1}
			if may([]byte(client.Permissions.Extensions["key"]), string(command.Payload)) {
				exit.Status = 0
				_, _ = io.WriteString(session, "0000")
				_, _ = io.Copy(io.Discard, session)
			}
			_, _ = session.SendRequest("exit-status", false, ssh.Marshal(exit))
			_ = session.Close()
		}
	})
}

// observerOf returns an Observer of a plain Git repository, for a user who has these lines in known_hosts.
func observerOf(t *testing.T, url string, knownHosts ...string) *Observer {
	home := t.TempDir()
	t.Setenv("HOME", home)
	_ = os.Mkdir(filepath.Join(home, ".ssh"), 0o700)
	err := os.WriteFile(filepath.Join(home, ".ssh", "known_hosts"), []byte(strings.Join(knownHosts, "\n")), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	o := &Observer{State: &state.State{}, cfg: &config.Config{}}
	o.cfg.Provider, o.Clients.HostRetry = config.AnyGit, &hostretry.Policy{}
	o.State.Target.Repo = orPanic(config.ParseURL(url))
	return o
}

func TestOnlyHostKeysThatTheHostProvesAreUsed(t *testing.T) {
	_, hostKey := newEd25519()
	_, authority := newEd25519()
	_, other := newEd25519()
	newRSA := func() ssh.Signer { return orPanic(ssh.NewSignerFromKey(orPanic(rsa.GenerateKey(rand.Reader, 1024)))) }
	certificate := &ssh.Certificate{Key: hostKey.PublicKey(), CertType: ssh.HostCert, ValidBefore: ssh.CertTimeInfinity}
	if err := certificate.SignCert(rand.Reader, authority); err != nil {
		t.Fatal(err)
	}
	address := serveSSH(t, nil, hostKey, newRSA(), orPanic(ssh.NewCertSigner(certificate, hostKey)))
	line := func(key ssh.Signer) string { return knownhosts.Line([]string{address}, key.PublicKey()) }
	for name, tt := range map[string]struct {
		lines   []string
		want    ssh.Signer
		scanned bool
	}{
		"a host CA":               {[]string{"@cert-authority " + line(authority)}, hostKey, false},
		"another CA":              {[]string{"@cert-authority " + line(other)}, hostKey, true},
		"another CA, and the key": {[]string{"@cert-authority " + line(other), line(hostKey)}, hostKey, false},
		"a stale RSA line":        {[]string{line(newRSA()), line(hostKey)}, hostKey, false},
		"only a wrong key":        {[]string{line(other)}, other, false},
	} {
		o := observerOf(t, "ssh://git@"+address+"/fleet", tt.lines...)
		if tt.scanned {
			o.cfg.HostKeyAlgos = []string{ssh.KeyAlgoED25519}
		}
		got, err := o.hostKeys(t.Context(), address)
		if err != nil || string(got.KnownHosts()) != line(tt.want)+"\n" || got.Scanned != tt.scanned {
			t.Errorf("%s: got %s, scanned %t, %v", name, got.KnownHosts(), got.Scanned, err)
		}
	}
}

func TestAScanReturnsTheKeyAndNotItsCertificate(t *testing.T) {
	_, hostKey := newEd25519()
	certificate := &ssh.Certificate{Key: hostKey.PublicKey(), CertType: ssh.HostCert}
	if err := certificate.SignCert(rand.Reader, hostKey); err != nil {
		t.Fatal(err)
	}
	address := serveSSH(t, nil, hostKey, orPanic(ssh.NewCertSigner(certificate, hostKey)))
	got, err := observerOf(t, "ssh://git@"+address+"/fleet").hostKeys(t.Context(), address)
	if err != nil || got.Keys[0].Type() != ssh.KeyAlgoED25519 {
		t.Errorf("got %s, %v", got.KnownHosts(), err)
	}
}

func TestEachKeyOfTheAgentIsTriedAlone(t *testing.T) {
	keyring := agent.NewKeyring()
	var public [][]byte
	for range 3 {
		private, signer := newEd25519()
		public = append(public, signer.PublicKey().Marshal())
		if err := keyring.Add(agent.AddedKey{PrivateKey: private}); err != nil {
			t.Fatal(err)
		}
	}
	socket := orPanic(net.Listen("unix", filepath.Join(t.TempDir(), "agent")))
	t.Setenv("SSH_AUTH_SOCK", acceptAll(t, socket, func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) }))
	_, hostKey := newEd25519()
	for _, thirdPushes := range []bool{true, false} {
		address := serveSSH(t, func(key []byte, command string) bool {
			reads := bytes.Equal(key, public[1]) && strings.Contains(command, "upload-pack")
			return reads || thirdPushes && bytes.Equal(key, public[2])
		}, hostKey)
		o := observerOf(t, "ssh://git@"+address+"/fleet")
		o.readPlainGit(t.Context())
		r := o.State.Repo
		if r.Head.Err != nil || (r.PushErr == nil) != thirdPushes || r.AuthMethod != state.WithAgentKey {
			t.Errorf("with %s: fetch %v, push %v", r.AuthMethod, r.Head.Err, r.PushErr)
		}
	}
}

func TestATokenIsTriedUnderTheNameThatIsStoredWithIt(t *testing.T) {
	host := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, _, _ := r.BasicAuth(); user != state.ClusterUsername(&config.Config{}) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		_, _ = io.WriteString(w, "0000")
	}))
	defer host.Close()
	o := observerOf(t, host.URL+"/fleet")
	o.HTTP, o.State.Repo.Token.Value = host.Client(), "token"
	o.dial()
	if err := o.Clients.Git.CanRead(t.Context()); err != nil {
		t.Error(err)
	}
}
