package worktree

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/object"
)

func TestACommitKeepsItsContentAfterAFileWasReadFromDisk(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, large := t.TempDir(), strings.Repeat("x", maxSmallFile+1)
	write := func(files map[string]string) {
		for name, content := range files {
			check(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
	}
	committed := map[string]string{"same": "one", "edited": "one", "large": large + "one"}
	onDisk := map[string]string{"same": "one", "edited": "two", "large": large + "two"}
	write(committed)
	clone, err := git.PlainInit(dir, false)
	check(err)
	files, err := clone.Worktree()
	check(err)
	check(files.AddGlob("*e*"))
	_, err = files.Commit("Start", &git.CommitOptions{Author: &object.Signature{Name: "a", Email: "a@lab.test"}})
	check(err)
	write(onDisk)

	tree, err := Open(dir)
	check(err)
	commit, err := tree.Commit("HEAD")
	check(err)
	for name := range committed {
		for range 2 {
			now, err := tree.Read(name)
			check(err)
			before, err := commit.Read(name)
			check(err)
			if string(now) != onDisk[name] || string(before) != committed[name] {
				t.Errorf("%s has %.20q on disk, and %.20q in the commit", name, now, before)
			}
			clear(now) // a caller owns what it has read
			clear(before)
		}
	}
}
