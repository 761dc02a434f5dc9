package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	fluxknownhosts "github.com/fluxcd/pkg/ssh/knownhosts"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// How an SSH host turns a fetch down. Any other error means that it was not reached.
var (
	ErrKeyRejected = errors.New("the Git host rejects the key")
	ErrHostKey     = errors.New("the Git host's key is not the known one")
)

const sshTimeout = 10 * time.Second

// SSHAddress returns host:port of an ssh:// URL.
func SSHAddress(sshURL string) string {
	u, err := url.Parse(sshURL)
	if err != nil {
		return ""
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "22"))
}

// LoadKey reads the private key that a user supplied.
func LoadKey(file string) (ssh.Signer, secret.Value, error) {
	private, err := os.ReadFile(file)
	if err != nil {
		return nil, "", config.Errorf("--private-key-file: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(private)
	if err != nil {
		return nil, "", config.Errorf("--private-key-file: %s must be a private key with no passphrase: %w", file, err)
	}
	return signer, secret.Value(private), nil
}

// OpenSSH returns the repository at an ssh:// URL.
func OpenSSH(sshURL string, keys []ssh.Signer, knownHosts []byte, progress finding.Progress) *Remote {
	return &Remote{url: sshURL, client: gitssh.DefaultClient, auth: sshAuth{sshURL, keys, knownHosts}, store: newStore(), progress: progress}
}

// sshAuth signs in as source-controller does.
type sshAuth struct {
	url        string
	keys       []ssh.Signer
	knownHosts []byte
}

func (sshAuth) Name() string   { return gitssh.PublicKeysName }
func (sshAuth) String() string { return gitssh.PublicKeysName }

func (a sshAuth) ClientConfig() (*ssh.ClientConfig, error) {
	u, err := url.Parse(a.url)
	if err != nil {
		return nil, err
	}
	known, algorithms, err := fluxknownhosts.New(a.knownHosts)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrHostKey, err)
	}
	if slices.Contains(algorithms, ssh.KeyAlgoRSA) { // that name alone means SHA-1, which many hosts have turned off
		algorithms = append([]string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}, algorithms...)
	}
	return &ssh.ClientConfig{
		User:              cmp.Or(u.User.Username(), "git"),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(a.keys...)},
		Timeout:           sshTimeout,
		HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(_ string, remote net.Addr, key ssh.PublicKey) error {
			if known(SSHAddress(a.url), remote, key) != nil {
				return ErrHostKey
			}
			return nil
		},
	}, nil
}

// TrySSH starts a fetch as source-controller would, and hangs up once the host lists the branches.
// Unlike go-git, it gives up on a host that takes the connection and then says nothing.
func TrySSH(ctx context.Context, sshURL string, key ssh.Signer, knownHosts []byte) error {
	signIn, err := sshAuth{sshURL, []ssh.Signer{key}, knownHosts}.ClientConfig()
	if err != nil {
		return err
	}
	u, _ := url.Parse(sshURL) // it has just parsed
	return connect(ctx, SSHAddress(sshURL), signIn, func(client *ssh.Client) error {
		session, err := client.NewSession()
		if err != nil {
			return err
		}
		var complaint strings.Builder
		session.Stdin, session.Stdout, session.Stderr = strings.NewReader("0000"), io.Discard, &complaint
		var exit *ssh.ExitError
		err = session.Run("git-upload-pack '" + strings.ReplaceAll(u.Path, "'", `'\''`) + "'")
		if errors.As(err, &exit) {
			return fmt.Errorf("%w: %s", ErrKeyRejected, strings.TrimSpace(complaint.String()))
		}
		return err
	})
}

// ScanHostKey returns whichever key the host shows, with no way to tell that it is the right one.
func ScanHostKey(ctx context.Context, address string, algorithms []string) (ssh.PublicKey, error) {
	var shown ssh.PublicKey
	err := connect(ctx, address, &ssh.ClientConfig{
		HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			shown = key
			return ErrHostKey
		},
	}, nil)
	if shown == nil {
		return nil, err
	}
	return shown, nil
}

func connect(ctx context.Context, address string, signIn *ssh.ClientConfig, use func(*ssh.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, sshTimeout)
	defer cancel()
	conn, err := proxy.Dial(ctx, "tcp", address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	session, channels, requests, err := ssh.NewClientConn(conn, address, signIn)
	if err != nil {
		return handshakeError(err)
	}
	return use(ssh.NewClient(session, channels, requests))
}

func handshakeError(err error) error {
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok && mismatch.What == "host key" {
		return fmt.Errorf("%w: %w", ErrHostKey, err)
	}
	if strings.Contains(err.Error(), "unable to authenticate") { // x/crypto has no error value for it
		return ErrKeyRejected
	}
	return err
}
