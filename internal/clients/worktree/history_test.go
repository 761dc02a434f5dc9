package worktree

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// runGit runs commands of the real Git, one on each line.
func runGit(t *testing.T, dir, commands string) {
	t.Helper()
	for line := range strings.Lines(commands) {
		args := append([]string{"-c", "user.name=a", "-c", "user.email=a@lab.test"}, strings.Fields(line)...)
		command := exec.CommandContext(t.Context(), "git", args...)
		command.Dir, command.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v\n%s", line, err, out)
		}
	}
}

func open(t *testing.T, dir, base string) (*Tree, *Commit) {
	t.Helper()
	tree, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	commit, err := tree.Commit(base)
	if err != nil {
		t.Fatal(err)
	}
	return tree, commit
}

func TestTheHistoryOfABranchInACloneThatSharesItsObjects(t *testing.T) {
	dir := t.TempDir()
	runGit(t, dir, `init -b main first
		-C first commit --allow-empty -m start
		-C first commit --allow-empty -m later
		clone --shared first second
		-C second switch -c change HEAD~1
		-C second commit --allow-empty -m ours`)
	_, main := open(t, filepath.Join(dir, "second"), "main")
	for base, want := range map[string]string{"main": "ours, behind", main.Hash[:8]: "ours, behind", "main~1": "ours", "HEAD": ""} {
		tree, commit := open(t, filepath.Join(dir, "second"), base)
		history, err := tree.Since(commit)
		got := strings.TrimSpace(strings.Join(history.Messages, ""))
		if history.Behind {
			got += ", behind"
		}
		if err != nil || got != want {
			t.Errorf("since %s: got %q and %v, want %q", base, got, err, want)
		}
	}
}

func TestASubmoduleReadsAsItsCommit(t *testing.T) {
	dir, first, second := t.TempDir(), strings.Repeat("1", 40), strings.Repeat("2", 40)
	runGit(t, dir, `init
		update-index --add --cacheinfo 160000,`+first+`,vendor
		commit -m start
		update-index --cacheinfo 160000,`+second+`,vendor`)
	tree, commit := open(t, dir, "HEAD")
	was, _ := commit.Read(commit.Submodules()[0])
	now, _ := tree.Read(tree.Submodules()[0])
	if string(was) != first || string(now) != second {
		t.Errorf("got %q in the commit, and %q on disk", was, now)
	}
}
