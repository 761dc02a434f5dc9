package gitrepo

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

func TestFromEmptyRepository(t *testing.T) {
	s := newServer(t)
	r, head := s.fetch()
	check(t, r.DeleteBranch(t.Context(), "probe"))
	pushed, err := r.Push(t.Context(), head, change(Edits{"a/b": []byte("x")}))
	check(t, err)
	s.expect("rev-list main", pushed.Commit())

	head, err = s.remote().Fetch(t.Context(), "")
	if err != nil || head.Branch != "main" || string(head.Content("a/b")) != "x" {
		t.Errorf("default branch: got %+v, %v", head, err)
	}
	if _, err := r.Fetch(t.Context(), "missing"); !errors.Is(err, ErrNoBranch) {
		t.Errorf("missing branch: got %v", err)
	}
}

func TestFetchAfterBrokenDownloadIsWhole(t *testing.T) {
	s := newServer(t)
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	s.write("big", string(noise))
	s.commit()
	r := s.remote()
	s.cut.Store(true)
	if _, err := r.Fetch(t.Context(), "main"); err == nil {
		t.Fatal("half a pack passed")
	}
	head, err := r.Fetch(t.Context(), "main")
	if err != nil || !slices.Equal(head.Content("big"), noise) {
		t.Errorf("the file is not whole: %v", err)
	}
}

func TestCommitChangesOnlyPlannedPaths(t *testing.T) {
	s := newServer(t)
	check(t, os.Symlink("a", filepath.Join(s.dir, "link")))
	s.commit("a/keep", "a/run", "old/deep/file")
	s.commit("same")
	r, head := s.fetch()
	edits := Edits{"a.yaml": {}, "a-b/c": []byte("x"), "a/run": []byte("x"), "old/deep/file": nil, "absent": nil, "same": []byte("same")}
	for range 2 {
		var err error
		head, err = r.Push(t.Context(), head, change(edits))
		check(t, err)
	}
	s.expect("log --format=%s", "ours theirs theirs")
	s.expect("diff --name-status main~ main", "A a-b/c A a.yaml M a/run D old/deep/file")
	s.expect("ls-tree --name-only main", "a-b a.yaml a link same")
	s.expect("ls-tree --format=%(objectmode) main a/run link", "100755 120000")
	s.git("fsck", "--strict")

	for _, blocked := range []string{"link", "link/file", "a", "same/file"} {
		if _, err := r.Push(t.Context(), head, change(Edits{blocked: {}})); err == nil || !strings.Contains(err.Error(), "must go") {
			t.Errorf("writing %s: got %v", blocked, err)
		}
	}
	s.expect("rev-parse main", head.Commit())
}

func TestLostRaceEditsTheNewHead(t *testing.T) {
	s := newServer(t)
	s.commit("a")
	r, head := s.fetch()
	s.commit("b")
	_, err := r.Push(t.Context(), head, Change{Message: "ours\n", Edits: func(head *Snapshot) (Edits, error) {
		return Edits{"list": []byte(strings.Join(head.Paths(), " "))}, nil
	}})
	check(t, err)
	s.expect("show main:list", "a b")
}

func TestLostAnswers(t *testing.T) {
	s := newServer(t)
	s.commit("a")
	r := s.remote()
	s.cut.Store(true)
	_, err := r.Push(t.Context(), r.Empty("probe"), change(Edits{"b": {}}))
	check(t, err)
	s.expect("log --format=%s --name-only probe", "ours b")

	s.cut.Store(true)
	for range 2 {
		check(t, r.DeleteBranch(t.Context(), "probe"))
		s.expect("branch", "* main")
	}
}

func TestConcurrentPushersAllLand(t *testing.T) {
	s := newServer(t)
	var pushers errgroup.Group
	for _, name := range strings.Fields("a b c d e f g h") {
		r := s.remote()
		pushers.Go(func() error {
			_, err := r.Push(t.Context(), r.Empty("main"), change(Edits{name: {}}))
			return err
		})
	}
	check(t, pushers.Wait())
	s.expect("ls-tree --name-only main", "a b c d e f g h")
	s.expect("rev-list --count main", "8")
}

func TestRejectionIsInTheServersWords(t *testing.T) {
	s := newServer(t)
	s.commit("a")
	s.write(".git/hooks/pre-receive", "#!/bin/sh\necho ask for a review >&2\nexit 1\n")
	r, head := s.fetch()
	_, err := r.Push(t.Context(), head, change(Edits{"b": {}}))
	var rejection *Rejection
	if !errors.As(err, &rejection) || !strings.Contains(rejection.Reason, "hook declined") || !slices.Equal(rejection.Remote, []string{"ask for a review"}) {
		t.Errorf("got %#v", err)
	}
	s.git("config", "http.receivepack", "false")
	if err := r.CanPush(t.Context()); !Denied(err) || r.CanRead(t.Context()) != nil {
		t.Errorf("read-only access: got %v", err)
	}
}
