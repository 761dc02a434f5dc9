package rules_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/worktree"
	"github.com/fluxstrap/fluxstrap/internal/model"
)

func TestAHugeFileFailsOnlyTheBuildThatReadsIt(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"small/flux-system/gotk-sync.yaml", "large/flux-system/gotk-sync.yaml", "large/dump.yaml"} {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	// The file takes no room on the disk, and is too large for any machine to read.
	err := os.Truncate(filepath.Join(dir, "large/dump.yaml"), 1<<40)
	files, openErr := worktree.Open(dir)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	roots, err := model.Roots(files)
	if err != nil || len(roots) != 2 {
		t.Fatalf("got %d clusters and the error %v", len(roots), err)
	}
	for _, root := range roots {
		tree, err := model.Load(t.Context(), files, root, model.Inputs{})
		if err != nil {
			t.Fatal(err)
		}
		got := tree.Root.Err
		refused := errors.Is(got, flux.ErrLimit) && strings.HasPrefix(got.Error(), "large/dump.yaml ")
		if root.Path() == "large" && !refused || root.Path() == "small" && got != nil {
			t.Errorf("%s: got %v", root.Path(), got)
		}
	}
}
