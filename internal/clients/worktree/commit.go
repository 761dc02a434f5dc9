package worktree

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Commit is the files of one commit of the clone.
type Commit struct {
	Hash string

	clone      *git.Repository
	onDisk     *smallFiles
	blobs      map[string]plumbing.Hash
	paths      []string
	submodules submodules
}

func (t *Tree) readCommit(hash plumbing.Hash) (*Commit, error) {
	c := &Commit{Hash: hash.String(), clone: t.clone, onDisk: &t.small, blobs: map[string]plumbing.Hash{}}
	c.submodules = submodules{}
	commit, err := t.clone.CommitObject(hash)
	if err == nil {
		err = c.addFolder("", commit.TreeHash)
	}
	if err != nil {
		return nil, fmt.Errorf("reading commit %s: %w", hash, err)
	}
	c.paths = slices.Sorted(maps.Keys(c.blobs))
	return c, nil
}

func (c *Commit) addFolder(prefix string, hash plumbing.Hash) error {
	tree, err := object.GetTree(c.clone.Storer, hash)
	if err != nil {
		return err
	}
	for _, entry := range tree.Entries {
		name := prefix + entry.Name
		switch {
		case !fs.ValidPath(name): // Git would not check it out
		case entry.Mode == filemode.Dir:
			if err := c.addFolder(name+"/", entry.Hash); err != nil {
				return err
			}
		case entry.Mode == filemode.Submodule:
			c.submodules[name] = entry.Hash
		case entry.Mode != filemode.Symlink:
			c.blobs[name] = entry.Hash
		}
	}
	return nil
}

// Paths lists the regular files, sorted.
func (c *Commit) Paths() []string { return c.paths }

// Submodules lists the folders that belong to another repository.
func (c *Commit) Submodules() []string { return c.submodules.paths() }

// Read is like Open, but returns the whole content.
func (c *Commit) Read(name string) ([]byte, error) { return readAll(c.Open(name)) }

// Open returns the content of a file, or flux.ErrLimit if it is too large for a build.
func (c *Commit) Open(name string) (io.ReadCloser, error) {
	hash, found := c.blobs[name]
	if commit, isSubmodule := c.submodules.open(name); isSubmodule {
		return commit, nil
	}
	if !found {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}
	// Most files are the same on disk, and a hash costs far less than finding and inflating a blob.
	if content, kept := c.onDisk.get(name); kept && plumbing.ComputeHash(plumbing.BlobObject, content) == hash {
		return io.NopCloser(bytes.NewReader(content)), nil
	}
	blob, err := c.clone.BlobObject(hash)
	if err != nil {
		return nil, fmt.Errorf("commit %.7s: %w (a partial clone lacks the files of earlier commits)", c.Hash, err)
	}
	if err := flux.CheckSize(name, blob.Size); err != nil {
		return nil, err
	}
	return blob.Reader()
}
