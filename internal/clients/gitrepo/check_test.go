package gitrepo

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// mixedRepository has a file, a folder, a symbolic link and a submodule in the folder clusters.
func mixedRepository(t *testing.T) *server {
	t.Helper()
	s := newServer(t)
	s.commit("clusters/file", "clusters/folder/a.yaml")
	check(t, os.Symlink("folder", filepath.Join(s.dir, "clusters/link")))
	s.git("add", ".")
	s.git("update-index", "--add", "--cacheinfo", "160000,"+s.git("rev-parse", "HEAD")+",clusters/module")
	s.git("commit", "-m", "mixed")
	return s
}

func TestCheckEditsNamesWhatIsInTheWay(t *testing.T) {
	_, head := mixedRepository(t).fetch()
	const needsFile = " in the repository, but a file must go there"
	const needsFolder = " in the repository, but a folder must go there, for "
	for file, want := range map[string]string{
		"clusters":              "clusters is a folder" + needsFile,
		"clusters/folder":       "clusters/folder is a folder" + needsFile,
		"clusters/link":         "clusters/link is a symbolic link" + needsFile,
		"clusters/module":       "clusters/module is a submodule" + needsFile,
		"clusters/file/a":       "clusters/file is a file" + needsFolder + "clusters/file/a",
		"clusters/link/a.yaml":  "clusters/link is a symbolic link" + needsFolder + "clusters/link/a.yaml",
		"clusters/module/a/b/c": "clusters/module is a submodule" + needsFolder + "clusters/module/a/b/c",
	} {
		err := head.CheckEdits(Edits{file: {}})
		if err == nil || err.Error() != want {
			t.Errorf("writing %s: got %v, want %s", file, err, want)
		}
	}
}

func TestEditsThatPassTheCheckCanBePushed(t *testing.T) {
	s := mixedRepository(t)
	r, head := s.fetch()
	for name, edits := range map[string]Edits{
		"a changed file":                {"clusters/folder/a.yaml": []byte("new")},
		"new folders":                   {"clusters/prod/flux-system/a.yaml": {}},
		"names that start alike":        {"clusters/fold": {}, "clusters/linked/a": {}},
		"a folder in place of a file":   {"clusters/file": nil, "clusters/file/a": {}},
		"the removal of an absent file": {"clusters/link/absent": nil},
	} {
		err := head.CheckEdits(edits)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
		head, err = r.Push(t.Context(), head, change(edits))
		check(t, err)
	}
	s.git("fsck", "--strict")
}

func TestCheckEditsOnAnEmptySnapshot(t *testing.T) {
	empty := &Snapshot{}
	check(t, empty.CheckEdits(nil))
	check(t, empty.CheckEdits(Edits{"a/b": {}, "c": nil}))
	err := empty.CheckEdits(Edits{"a": {}, "a/b": {}})
	if err == nil || !strings.HasPrefix(err.Error(), "a is a file") {
		t.Errorf("two edits that conflict: got %v", err)
	}
}
