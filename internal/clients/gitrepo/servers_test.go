package gitrepo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheDefaultBranchWhenHEADIsUnborn(t *testing.T) {
	s := newServer(t)
	s.commit("a")
	s.git("symbolic-ref", "HEAD", "refs/heads/master")
	for _, tt := range []struct{ command, want string }{
		{"branch other main", "main"},
		{"branch -D main", "other"},
		{"branch third other", ""},
	} {
		s.git(strings.Fields(tt.command)...)
		head, err := s.remote().Fetch(t.Context(), "")
		if tt.want == "" && !errors.Is(err, ErrNoBranch) || tt.want != "" && (err != nil || head.Branch != tt.want) {
			t.Errorf("after git %s: got %v, %v", tt.command, head, err)
		}
	}
}

func TestASHA256RepositoryIsNamedAsSuch(t *testing.T) {
	s := newServer(t)
	check(t, os.RemoveAll(filepath.Join(s.dir, ".git")))
	s.git("init", "-b", "main", "--object-format=sha256")
	s.git("config", "http.receivepack", "true")
	overSSH, _ := s.overSSH()
	overSSH.retry = once()
	expect := func(err error) {
		t.Helper()
		if !strings.Contains(fmt.Sprint(err), "SHA-256") || Denied(err) {
			t.Errorf("got %v", err)
		}
	}
	expect(s.remote().CanPush(t.Context()))
	s.git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "first")
	for _, r := range []*Remote{s.remote(), overSSH} {
		_, err := r.Fetch(t.Context(), "")
		expect(err)
	}
}

func TestTheAddressOfAnOpenPGPKeyIsTheDefault(t *testing.T) {
	options, _ := openPGPKey(newServer(t), filepath.Join(t.TempDir(), "key"))
	for given, want := range map[string]string{"": "test@example.com", "me@example.com": "me@example.com"} {
		options.AuthorEmail = given
		author, err := NewAuthor(options)
		if got := author.draft("").Committer.Email; err != nil || got != want {
			t.Errorf("given %q: got %q, %v", given, got, err)
		}
	}
}
