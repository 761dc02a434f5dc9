package gitrepo

import (
	"fmt"
	"path"

	"github.com/go-git/go-git/v5/plumbing/filemode"
)

// What can be at a path, in the words of an error message.
const (
	aFile      = "a file"
	aFolder    = "a folder"
	aSymlink   = "a symbolic link"
	aSubmodule = "a submodule"
)

// CheckEdits returns an error if the edits cannot be committed on this snapshot,
// because something else is at a path where they need a file or a folder.
func (s *Snapshot) CheckEdits(edits Edits) error {
	edited := s.With(edits)
	for _, file := range edits.Paths() {
		if edits[file] == nil {
			continue // a removal needs no file and no folder
		}
		if found := s.typeAt(file); found != "" && found != aFile {
			return fmt.Errorf("%s is %s in the repository, but a file must go there", file, found)
		}
		for dir := path.Dir(file); dir != path.Dir(dir); dir = path.Dir(dir) {
			if found := edited.typeAt(dir); found != "" && found != aFolder {
				return fmt.Errorf("%s is %s in the repository, but a folder must go there, for %s", dir, found, file)
			}
		}
	}
	return nil
}

// typeAt says what is at a path. It returns "" if nothing is there.
func (s *Snapshot) typeAt(name string) string {
	switch {
	case s.Has(name):
		return aFile
	case s.folders[name]:
		return aFolder
	case s.entries[name].Mode == filemode.Symlink:
		return aSymlink
	case s.entries[name].Mode == filemode.Submodule:
		return aSubmodule
	}
	return ""
}
