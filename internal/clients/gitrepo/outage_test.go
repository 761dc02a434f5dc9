package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
)

// A fault is what an SSH host does with one connection, in place of serving Git.
type fault string

const (
	healthy      fault = ""
	hangUp       fault = "hangs up before the handshake"
	stayQuiet    fault = "says nothing"
	dropSession  fault = "hangs up after the command"
	loseAnswer   fault = "accepts a push, and hangs up"
	internalFail fault = "Gitea: Internal Server Connection Error"
	disabled     fault = "ERROR: this repository is disabled"
)

// overSSH serves the repository over SSH. Each connection takes the next fault from the channel, if there is one.
func (s *server) overSSH() (*Remote, chan<- fault) {
	hostKey, faults := newSigner(s.t), make(chan fault, 10)
	host := &ssh.ServerConfig{NoClientAuth: true}
	host.AddHostKey(hostKey)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(s.t, err)
	s.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			next := healthy
			if len(faults) > 0 {
				next = <-faults
			}
			go s.answerSSH(conn, host, next)
		}
	}()
	address := listener.Addr().String()
	known := []byte(knownhosts.Line([]string{address}, hostKey.PublicKey()))
	retry := &hostretry.Policy{Timeout: time.Minute}
	return OpenSSH("ssh://git@"+address+"/fleet", nil, known, retry, func(finding.Event) {}), faults
}

// answerSSH ignores errors, because the test sees them on the client's side.
func (s *server) answerSSH(conn net.Conn, host *ssh.ServerConfig, f fault) {
	defer func() { _ = conn.Close() }()
	if f == stayQuiet {
		<-s.t.Context().Done()
	}
	if f == hangUp || f == stayQuiet {
		return
	}
	client, channels, _, err := ssh.NewServerConn(conn, host)
	if err != nil {
		return
	}
	session, requests, err := (<-channels).Accept()
	if err != nil {
		return
	}
	request := <-requests
	_ = request.Reply(true, nil)
	service, _, _ := strings.Cut(strings.TrimPrefix(string(request.Payload[4:]), "git-"), " ")
	git := exec.CommandContext(s.t.Context(), "git", service, s.dir)
	stdin, _ := git.StdinPipe()
	go func() {
		_, _ = io.Copy(stdin, session)
		_ = stdin.Close()
	}()
	var exit struct{ Status uint32 }
	switch f {
	case dropSession:
		return
	case loseAnswer:
		listing, _ := exec.CommandContext(s.t.Context(), "git", service, "--advertise-refs", s.dir).Output()
		_, _ = session.Write(listing)
		_ = git.Run()
		return
	case healthy:
		git.Stdout = session
		_ = git.Run()
	default:
		_, _ = fmt.Fprintln(session.Stderr(), f)
		exit.Status = 1
	}
	_, _ = session.SendRequest("exit-status", false, ssh.Marshal(exit))
	_ = session.Close()
	_ = client.Wait()
}

func TestFetchAndPushSurviveFaultsOverSSH(t *testing.T) {
	for _, f := range []fault{hangUp, dropSession, internalFail} {
		s := newServer(t)
		s.commit("a")
		r, faults := s.overSSH()
		faults <- f
		faults <- f
		head, err := r.Fetch(t.Context(), "main")
		if err != nil {
			t.Fatalf("%s: %v", f, err)
		}
		faults <- f
		faults <- loseAnswer
		_, err = r.Push(t.Context(), head, change(Edits{"b": {}}))
		check(t, err)
		s.expect("log --format=%s", "ours theirs")

		faults <- f
		check(t, TrySSH(t.Context(), r.retry, r.url, newSigner(t), r.ssh.knownHosts))
	}
}

func TestARefusalOverSSHIsInTheHostsWords(t *testing.T) {
	r, faults := newServer(t).overSSH()
	faults <- disabled
	faults <- disabled
	if err := r.CanRead(t.Context()); !Denied(err) || !strings.Contains(err.Error(), string(disabled)) {
		t.Errorf("got %v", err)
	}
}

func TestASilentSSHHostDoesNotOutliveTheContext(t *testing.T) {
	r, faults := newServer(t).overSSH()
	faults <- stayQuiet
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := r.CanRead(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestADownloadThatBreaksOffIsRepeated(t *testing.T) {
	s := newServer(t)
	s.commit("a", "b", "c")
	r := s.remote()
	r.retry.Timeout = time.Minute
	s.cut.Store(true)
	if head, err := r.Fetch(t.Context(), "main"); err != nil || !head.Has("c") {
		t.Errorf("got %v", err)
	}
}

func TestAServerErrorOverHTTPIsTheHostsFailure(t *testing.T) {
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer host.Close()
	_, err := Open(host.Client(), host.URL+"/fleet", once(), nil).Fetch(t.Context(), "")
	if !errors.Is(err, hostretry.ErrHostFailed) {
		t.Errorf("got %v", err)
	}
}
