package githost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
)

// startSSH serves fetches by deploy keys. Gitea's own SSH server cannot, because it rejects a path with subgroups.
// The server has Gitea's host keys, so KnownHosts is right for it.
func (g *GitLab) startSSH() error {
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			public := authorizedKey(key)
			if !slices.ContainsFunc(g.allRepos(), func(repo *Repo) bool { return repo.hasKey(public) }) {
				return nil, errors.New("unknown key")
			}
			return &ssh.Permissions{Extensions: map[string]string{"key": public}}, nil
		},
	}
	for _, key := range g.gitea.hostKeys {
		private, err := os.ReadFile(filepath.Join(g.gitea.dir, key.Type()))
		if err != nil {
			return fmt.Errorf("read a host key: %w", err)
		}
		signer, err := ssh.ParsePrivateKey(private)
		if err != nil {
			return fmt.Errorf("parse a host key: %w", err)
		}
		config.AddHostKey(signer)
	}
	listener, err := net.Listen("tcp", loopback.Addr(0))
	if err != nil {
		return fmt.Errorf("listen for SSH: %w", err)
	}
	g.ssh, g.SSHHostname = listener, listener.Addr().String()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go g.serveSSH(conn, config)
		}
	}()
	return nil
}

func (r *Repo) hasKey(public string) bool {
	keys, _ := r.Keys(context.Background()) // If Gitea fails, so does the sign-in.
	return slices.ContainsFunc(keys, func(key Key) bool { return key.Key == public })
}

// serveSSH serves one connection. Its errors are the client's to report.
func (g *GitLab) serveSSH(conn net.Conn, config *ssh.ServerConfig) {
	server, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		session, requests, err := offered.Accept()
		if err != nil {
			continue
		}
		go g.serveSession(ctx, session, requests, server.Permissions.Extensions["key"])
	}
}

func (g *GitLab) serveSession(ctx context.Context, session ssh.Channel, requests <-chan *ssh.Request, key string) {
	defer func() { _ = session.Close() }()
	for request := range requests {
		var payload struct{ Command string }
		isCommand := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		_ = request.Reply(isCommand, nil)
		if !isCommand {
			continue
		}
		var exit struct{ Status uint32 }
		if err := g.uploadPack(ctx, session, payload.Command, key); err != nil {
			_, _ = fmt.Fprintln(session.Stderr(), "ERROR:", err)
			exit.Status = 1
		}
		_, _ = session.SendRequest("exit-status", false, ssh.Marshal(exit))
		return
	}
}

func (g *GitLab) uploadPack(ctx context.Context, session ssh.Channel, command, key string) error {
	path, ok := strings.CutPrefix(command, "git-upload-pack ")
	if !ok {
		return errors.New("the lab's GitLab serves only fetches over SSH")
	}
	repo := g.Project(strings.TrimSuffix(strings.Trim(path, "'/"), ".git"))
	if repo == nil || !repo.hasKey(key) {
		return errors.New("the project could not be found, or you don't have permission to view it")
	}
	cmd := exec.CommandContext(ctx, "git", "upload-pack", repo.dir())
	cmd.Env = append(g.gitea.env(), "GIT_CONFIG_NOSYSTEM=1")
	cmd.Stdout = session
	// With Stdin set to the session, Run would wait for the client to close it, and the client waits for the exit.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(stdin, session)
		_ = stdin.Close()
	}()
	return cmd.Run()
}
