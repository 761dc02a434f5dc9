package gitrepo

import (
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	fluxknownhosts "github.com/fluxcd/pkg/ssh/knownhosts"
	"github.com/go-git/go-git/v5/plumbing/transport"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// The ways in which an SSH host rejects a fetch. Any other error means that it was not reached.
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

// LoadKey reads the private key that a user supplied. It returns the text for the cluster, which has no passphrase.
func LoadKey(file string, passphrase secret.Value) (ssh.Signer, secret.Value, error) {
	private, err := os.ReadFile(file)
	if err != nil {
		return nil, "", config.Errorf("--private-key-file: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(private)
	if _, encrypted := errors.AsType[*ssh.PassphraseMissingError](err); encrypted {
		if passphrase == "" {
			return nil, "", config.Errorf("--private-key-file: %s is encrypted, and no passphrase is given; "+
				"set FLUXSTRAP_PRIVATE_KEY_PASSPHRASE", file)
		}
		private, err = decryptKey(private, passphrase)
		if err == nil {
			signer, err = ssh.ParsePrivateKey(private)
		}
	}
	if err != nil {
		return nil, "", config.Errorf("--private-key-file: %s could not be read as a private key: %w", file, err)
	}
	return signer, secret.Value(private), nil
}

func decryptKey(encrypted []byte, passphrase secret.Value) ([]byte, error) {
	key, err := ssh.ParseRawPrivateKeyWithPassphrase(encrypted, []byte(passphrase.Reveal()))
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}

// OpenSSH returns the repository at an ssh:// URL.
func OpenSSH(
	sshURL string, keys []ssh.Signer, knownHosts []byte, retry *hostretry.Policy, progress finding.Progress,
) *Remote {
	return &Remote{
		url: sshURL, client: gitssh.DefaultClient, ssh: &sshAuth{sshURL, keys, knownHosts},
		store: newStore(), retry: retry, progress: progress,
	}
}

// sshAuth signs in with keys, and checks the host against known_hosts with source-controller's parser.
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
	// ssh-rsa alone means SHA-1, which many hosts have turned off.
	if slices.Contains(algorithms, ssh.KeyAlgoRSA) {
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

// TrySSH starts a fetch as source-controller would, and disconnects once the host lists the branches.
func TrySSH(ctx context.Context, retry *hostretry.Policy, sshURL string, key ssh.Signer, knownHosts []byte) error {
	auth := sshAuth{sshURL, []ssh.Signer{key}, knownHosts}
	var rejection error
	err := retry.Do(ctx, SSHAddress(sshURL), func() error {
		err := auth.try(ctx, transport.UploadPackServiceName)
		if errors.Is(err, ErrKeyRejected) { // this is an answer too, so the host counts as reached
			rejection = err
			return nil
		}
		return err
	})
	return cmp.Or(err, rejection)
}

// serverFault matches what Gitea and GitLab print when their SSH server cannot reach the rest of the host.
var serverFault = regexp.MustCompile(`(?i)internal (server|api)`)

// try starts a Git service, and ends it at once.
func (a sshAuth) try(ctx context.Context, service string) error {
	signIn, err := a.ClientConfig()
	if err != nil {
		return err
	}
	u, _ := url.Parse(a.url) // it has just parsed
	return connect(ctx, SSHAddress(a.url), signIn, func(client *ssh.Client) error {
		session, err := client.NewSession()
		if err != nil {
			return &hostretry.Temporary{Err: err, Answered: true}
		}
		var listing, stderr strings.Builder
		session.Stdin, session.Stdout, session.Stderr = strings.NewReader("0000"), &listing, &stderr
		err = session.Run(service + " '" + strings.ReplaceAll(u.Path, "'", `'\''`) + "'")
		_, exited := errors.AsType[*ssh.ExitError](err)
		complaint := strings.TrimSpace(stderr.String())
		switch {
		case err == nil, strings.Contains(listing.String(), "\x00"): // a NUL follows the first reference
			return nil
		case !exited:
			return &hostretry.Temporary{Err: err, Answered: true}
		case serverFault.MatchString(complaint):
			return &hostretry.Temporary{Err: errors.New(complaint), Answered: true}
		}
		return fmt.Errorf("%w: %s", ErrKeyRejected, complaint)
	})
}

// explain asks the host again why it listed no references. go-git's error is the same for a refusal and for
// a lost connection, because it drops the exit status.
func (a sshAuth) explain(ctx context.Context, service string, err error) error {
	if errors.Is(err, transport.ErrRepositoryNotFound) {
		return fmt.Errorf("%w: %w", ErrKeyRejected, err)
	}
	if reason := a.try(ctx, service); reason != nil {
		return reason
	}
	return &hostretry.Temporary{Err: err, Answered: true}
}

// ScanHostKey returns the key or certificate that the host shows. The host has proved that it has the private key,
// but nothing says that it is the right host.
func ScanHostKey(
	ctx context.Context, retry *hostretry.Policy, address string, algorithms []string,
) (shown ssh.PublicKey, err error) {
	scan := &ssh.ClientConfig{
		HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			shown = key
			return ErrHostKey
		},
	}
	err = retry.Do(ctx, address, func() error {
		if err := connect(ctx, address, scan, nil); shown == nil {
			return err
		}
		return nil
	})
	return shown, err
}

func connect(ctx context.Context, address string, signIn *ssh.ClientConfig, use func(*ssh.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, sshTimeout)
	defer cancel()
	conn, err := proxy.Dial(ctx, "tcp", address)
	if err != nil {
		return handshakeError(err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	session, channels, requests, err := ssh.NewClientConn(conn, address, signIn)
	if err != nil {
		return handshakeError(err)
	}
	return use(ssh.NewClient(session, channels, requests))
}

// handshakeError distinguishes the host's refusals from a failed connection.
func handshakeError(err error) error {
	mismatch, noCommonAlgorithm := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	_, network := errors.AsType[net.Error](err)
	switch {
	case noCommonAlgorithm && mismatch.What == "host key":
		return fmt.Errorf("%w: %w", ErrHostKey, err)
	case strings.Contains(err.Error(), "unable to authenticate"): // x/crypto has no error value for it
		return ErrKeyRejected
	case network, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return &hostretry.Temporary{Err: err}
	}
	return err
}
