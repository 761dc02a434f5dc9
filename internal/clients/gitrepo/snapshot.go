package gitrepo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Edits maps a path to its new content. Nil content removes the file.
type Edits map[string][]byte

// Paths returns the edited paths, sorted.
func (e Edits) Paths() []string { return slices.Sorted(maps.Keys(e)) }

// Snapshot is the files of one commit, optionally with edits applied. The zero Snapshot is empty.
type Snapshot struct {
	Branch string
	// Branches are all that the repository had when this was fetched.
	Branches []string

	store   storer.Storer
	commit  plumbing.Hash
	tree    plumbing.Hash
	entries map[string]object.TreeEntry // everything except folders, by path
	folders map[string]bool
	edits   Edits
}

// newStore returns an index of objects. The content of fetched ones is in a spool.
func newStore() storer.Storer { return memory.NewStorage() }

func load(store storer.Storer, branch string, hash plumbing.Hash) (*Snapshot, error) {
	commit, err := object.GetCommit(store, hash)
	if err != nil {
		return nil, fmt.Errorf("reading commit %s: %w", hash, err)
	}
	if countEntries(store, commit.TreeHash, map[plumbing.Hash]int{}) > maxEntries {
		return nil, errTooMany
	}
	s := &Snapshot{
		Branch: branch, store: store, commit: hash, tree: commit.TreeHash, entries: map[string]object.TreeEntry{},
	}
	s.folders = map[string]bool{}
	return s, s.index("", s.tree)
}

// countEntries counts the files and folders in a tree, and stops soon after the limit.
// It reads each tree once, because a small pack can list the same folder any number of times.
func countEntries(store storer.Storer, hash plumbing.Hash, counted map[plumbing.Hash]int) int {
	count, known := counted[hash]
	if known {
		return count
	}
	tree, err := object.GetTree(store, hash)
	if err != nil {
		return 0 // index reports it
	}
	for _, entry := range tree.Entries {
		count++
		if entry.Mode == filemode.Dir && count <= maxEntries {
			count += countEntries(store, entry.Hash, counted)
		}
	}
	counted[hash] = count
	return count
}

func (s *Snapshot) index(prefix string, hash plumbing.Hash) error {
	tree, err := object.GetTree(s.store, hash)
	if err != nil {
		return fmt.Errorf("reading folder %q: %w", prefix, err)
	}
	s.folders[strings.TrimSuffix(prefix, "/")] = true
	for _, entry := range tree.Entries {
		if entry.Mode != filemode.Dir {
			s.entries[prefix+entry.Name] = entry
		} else if err := s.index(prefix+entry.Name+"/", entry.Hash); err != nil {
			return err
		}
	}
	return nil
}

// Commit returns the commit's hash; empty if the branch does not exist yet.
func (s *Snapshot) Commit() string {
	if s.commit.IsZero() {
		return ""
	}
	return s.commit.String()
}

// With returns the files as they would be after the edits.
func (s *Snapshot) With(edits Edits) *Snapshot {
	edited := *s
	edited.edits = Edits{}
	maps.Copy(edited.edits, s.edits)
	maps.Copy(edited.edits, edits)
	return &edited
}

// Paths lists the regular files, sorted. Like source-controller, it leaves symbolic links out.
func (s *Snapshot) Paths() []string { return s.Under(".") }

// Under lists the regular files in a folder, at any depth, sorted. The root is ".".
func (s *Snapshot) Under(dir string) []string {
	prefix := dir + "/"
	inside := func(path string) bool { return (dir == "." || strings.HasPrefix(path, prefix)) && s.Has(path) }
	return pick(inside, maps.Keys(s.entries), maps.Keys(s.edits))
}

// Submodules lists the paths of the submodules.
func (s *Snapshot) Submodules() []string {
	return pick(func(path string) bool { return s.entries[path].Mode == filemode.Submodule }, maps.Keys(s.entries))
}

// pick returns the paths that keep accepts, sorted and each once.
func pick(keep func(string) bool, lists ...iter.Seq[string]) []string {
	var paths []string
	for _, list := range lists {
		for path := range list {
			if keep(path) {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Has reports whether a regular file is at the path.
func (s *Snapshot) Has(path string) bool {
	if content, edited := s.edits[path]; edited {
		return content != nil
	}
	mode := s.entries[path].Mode
	return mode.IsFile() && mode != filemode.Symlink
}

// Open returns a file's content, fs.ErrNotExist, or flux.ErrLimit if the file is too large for a build.
func (s *Snapshot) Open(path string) (io.ReadCloser, error) {
	file, err := s.file(path)
	if err != nil {
		return nil, err
	}
	if err := flux.CheckSize(path, file.Size()); err != nil {
		return nil, err
	}
	return file.Reader()
}

// Read is like Open, but returns the whole content.
func (s *Snapshot) Read(path string) ([]byte, error) {
	file, err := s.Open(path)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(file)
	return content, errors.Join(err, file.Close())
}

// Content returns a file of any size, or nil if it is missing. The objects are in a file that this process has
// written and keeps open, so nothing else fails.
func (s *Snapshot) Content(path string) []byte {
	file, err := s.file(path)
	if err != nil {
		return nil
	}
	reader, _ := file.Reader()
	content, _ := io.ReadAll(reader)
	return content
}

func (s *Snapshot) file(path string) (plumbing.EncodedObject, error) {
	if !s.Has(path) {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	}
	if content, edited := s.edits[path]; edited {
		file := &plumbing.MemoryObject{}
		return file, blob(content).Encode(file)
	}
	file, err := s.store.EncodedObject(plumbing.BlobObject, s.entries[path].Hash)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return file, nil
}

// Changes returns those of the edits that would change something.
func (s *Snapshot) Changes(edits Edits) Edits {
	changes := maps.Clone(edits)
	maps.DeleteFunc(changes, func(path string, content []byte) bool {
		return s.Has(path) == (content != nil) && bytes.Equal(s.Content(path), content)
	})
	return changes
}

// Differences lists the paths, of any kind of entry, at which two commits differ.
func (s *Snapshot) Differences(other *Snapshot) []string {
	differs := func(path string) bool { return s.entries[path] != other.entries[path] }
	return pick(differs, maps.Keys(s.entries), maps.Keys(other.entries))
}

// Size returns the bytes that a checkout has, with edits counted in full.
func (s *Snapshot) Size() (total int64) {
	for _, entry := range s.entries {
		size, _ := s.store.EncodedObjectSize(entry.Hash) // a submodule has none
		total += size
	}
	for _, content := range s.edits {
		total += int64(len(content))
	}
	return total
}
