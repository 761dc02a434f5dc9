package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	fluxknownhosts "github.com/fluxcd/pkg/ssh/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"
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

// TrySSH starts a fetch as source-controller would, and hangs up once the host lists the branches.
func TrySSH(ctx context.Context, sshURL string, key ssh.Signer, knownHosts []byte) error {
	u, err := url.Parse(sshURL)
	if err != nil {
		return err
	}
	known, algorithms, err := fluxknownhosts.New(knownHosts)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrHostKey, err)
	}
	config := &ssh.ClientConfig{
		User:              cmp.Or(u.User.Username(), "git"),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(key)},
		HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(host string, remote net.Addr, key ssh.PublicKey) error {
			if known(host, remote, key) != nil {
				return ErrHostKey
			}
			return nil
		},
	}
	return connect(ctx, SSHAddress(sshURL), config, func(client *ssh.Client) error {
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

func connect(ctx context.Context, address string, config *ssh.ClientConfig, use func(*ssh.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, sshTimeout)
	defer cancel()
	conn, err := proxy.Dial(ctx, "tcp", address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	session, channels, requests, err := ssh.NewClientConn(conn, address, config)
	var mismatch *ssh.AlgorithmNegotiationError
	switch {
	case err == nil:
		return use(ssh.NewClient(session, channels, requests))
	case errors.As(err, &mismatch) && mismatch.What == "host key":
		return fmt.Errorf("%w: %w", ErrHostKey, err)
	case strings.Contains(err.Error(), "unable to authenticate"): // x/crypto has no error value for it
		return ErrKeyRejected
	}
	return err
}
