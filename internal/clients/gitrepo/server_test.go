package gitrepo

import (
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
)

// server is real Git, serving one repository.
type server struct {
	*httptest.Server
	t   *testing.T
	dir string
	// cut halves the answer to the next POST, after Git has done its work.
	cut atomic.Bool
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newServer(t *testing.T) *server {
	t.Helper()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	s := &server{t: t, dir: t.TempDir()}
	s.git("init", "-b", "main")
	for name, value := range map[string]string{
		"http.receivepack": "true", "receive.denyCurrentBranch": "ignore", "receive.fsckObjects": "true",
		"receive.autogc": "false", "user.name": "Test", "user.email": "test@example.com",
	} {
		s.git("config", name, value)
	}
	git, err := exec.LookPath("git")
	check(t, err)
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + s.dir, "GIT_HTTP_EXPORT_ALL=1"},
	}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || !s.cut.Swap(false) {
			backend.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		backend.ServeHTTP(whole, r)
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	}))
	t.Cleanup(s.Close)
	return s
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s *server) git(args ...string) string {
	s.t.Helper()
	return run(s.t, "git", append([]string{"-C", s.dir}, args...)...)
}

// expect compares a Git command's output, word by word.
func (s *server) expect(command, want string) {
	s.t.Helper()
	if got := strings.Join(strings.Fields(s.git(strings.Fields(command)...)), " "); got != want {
		s.t.Errorf("git %s: got %q, want %q", command, got, want)
	}
}

func (s *server) write(path, content string) {
	s.t.Helper()
	path = filepath.Join(s.dir, path)
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(s.t, os.WriteFile(path, []byte(content), 0o700))
}

// commit adds files that hold their own paths.
func (s *server) commit(paths ...string) {
	s.t.Helper()
	for _, path := range paths {
		s.write(path, path)
	}
	s.git("add", ".")
	s.git("commit", "-m", "theirs")
}

func (s *server) remote() *Remote {
	return Open(s.Client(), s.URL+"/.git", once(), func(finding.Event) {})
}

// once is the policy that repeats nothing.
func once() *hostretry.Policy { return &hostretry.Policy{} }

func (s *server) fetch() (*Remote, *Snapshot) {
	s.t.Helper()
	r := s.remote()
	head, err := r.Fetch(s.t.Context(), "main")
	check(s.t, err)
	return r, head
}

func change(edits Edits) Change {
	return Change{Message: "ours\n", Edits: func(*Snapshot) (Edits, error) { return edits, nil }}
}
