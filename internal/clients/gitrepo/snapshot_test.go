package gitrepo

import (
	"errors"
	"io/fs"
	"slices"
	"testing"
)

func TestASnapshotListsOnlyRegularFiles(t *testing.T) {
	_, head := mixedRepository(t).fetch()
	if got := head.Paths(); !slices.Equal(got, []string{"clusters/file", "clusters/folder/a.yaml"}) {
		t.Errorf("got the files %v", got)
	}
	if got := head.Submodules(); !slices.Equal(got, []string{"clusters/module"}) {
		t.Errorf("got the submodules %v", got)
	}
	if _, err := head.Read("clusters/link"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading a symbolic link: got %v", err)
	}
	// Each file contains its own path, and the link contains its target.
	if want := len("clusters/file" + "clusters/folder/a.yaml" + "folder"); head.Size() != int64(want) {
		t.Errorf("got the size %d, want %d", head.Size(), want)
	}
}
