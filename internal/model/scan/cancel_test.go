package scan

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"
)

// interrupted calls a function when a build reads a file.
type interrupted struct {
	repo
	file string
	call func()
}

func (i interrupted) Read(name string) ([]byte, error) {
	if name == i.file {
		i.call()
	}
	return i.repo.Read(name)
}

func TestCtrlCRemovesTheScratchFolderWhileTheBuildStillRuns(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	isEmpty := func() bool {
		left, err := os.ReadDir(scratch)
		return err == nil && len(left) == 0
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	files := repo{"cluster/kustomization.yaml": "resources: [a.yaml]", "cluster/a.yaml": configMap("a", "")}
	_, err := Run(ctx, interrupted{files, "cluster/a.yaml", func() {
		cancel()
		for deadline := time.Now().Add(time.Minute); !isEmpty(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the folder stays until the build ends")
			}
		}
	}}, options(nil))
	if !errors.Is(err, context.Canceled) || !isEmpty() {
		t.Errorf("got the error %v, or the folder was created again", err)
	}
}
