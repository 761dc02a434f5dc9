// Package worktree reads a repository on this machine: its files as they are on disk, or as a commit has them.
// It runs no program and fetches nothing.
package worktree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Tree is the files that a commit of everything would contain: those that Git tracks, and new ones that it does
// not ignore. Like source-controller, it leaves out symbolic links.
type Tree struct {
	// Root is the top folder of the clone, or the folder that was opened if it is in no clone.
	Root string
	// Opened is the folder that was opened, as a path from Root.
	Opened string

	clone *git.Repository
	// cloneErr says why there is no clone.
	cloneErr   error
	paths      []string
	submodules submodules
	small      smallFiles
}

// Open lists the files of the repository that contains dir. A folder outside a clone is a repository by itself.
func Open(dir string) (*Tree, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err == nil {
		_, err = os.ReadDir(dir)
	}
	if err != nil {
		return nil, err
	}
	t := &Tree{Root: topFolder(dir), submodules: submodules{}}
	opened, err := filepath.Rel(t.Root, dir)
	if err != nil {
		return nil, err
	}
	t.Opened = filepath.ToSlash(opened)
	t.clone, t.cloneErr = openClone(t.Root)
	excluded, _ := t.Read(".git/info/exclude") // most clones exclude nothing
	err = t.walk(nil, patterns(excluded, nil))
	if err != nil {
		return nil, err
	}
	t.addTracked()
	return t, nil
}

// topFolder returns the nearest folder with a .git entry, or else dir.
func topFolder(dir string) string {
	for top := dir; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, git.GitDirName)); err == nil {
			return top
		}
		if top == filepath.Dir(top) {
			return dir
		}
	}
}

// walk adds the files below a folder that no .gitignore excludes. It does not enter an ignored folder.
func (t *Tree) walk(folder []string, ignored []gitignore.Pattern) error {
	dir := path.Join(folder...)
	entries, err := os.ReadDir(t.abs(dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		switch {
		case entry.Name() == git.GitDirName && dir != "":
			t.submodules[dir] = plumbing.ZeroHash
			return nil
		case entry.Name() == ".gitignore" && entry.Type().IsRegular():
			content, err := t.Read(path.Join(dir, entry.Name()))
			if err != nil {
				return err
			}
			ignored = slices.Concat(ignored, patterns(content, folder))
		}
	}
	matcher := gitignore.NewMatcher(ignored)
	for _, entry := range entries {
		parts := append(slices.Clip(folder), entry.Name())
		switch {
		case entry.Name() == git.GitDirName || matcher.Match(parts, entry.IsDir()):
		case entry.IsDir():
			if err := t.walk(parts, ignored); err != nil {
				return err
			}
		case entry.Type().IsRegular():
			t.paths = append(t.paths, path.Join(parts...))
		}
	}
	return nil
}

func patterns(content []byte, folder []string) (all []gitignore.Pattern) {
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
			all = append(all, gitignore.ParsePattern(line, folder))
		}
	}
	return all
}

// addTracked adds the files that Git tracks although a rule ignores them, and submodules that are not checked out.
func (t *Tree) addTracked() {
	slices.Sort(t.paths)
	if t.clone == nil {
		return
	}
	index, err := t.clone.Storer.Index()
	if err != nil {
		return // go-git 5 cannot read a split or sparse index, and the walk has found all other files
	}
	var tracked []string
	for _, entry := range index.Entries {
		_, found := slices.BinarySearch(t.paths, entry.Name)
		switch {
		case entry.Mode == filemode.Submodule:
			t.submodules[entry.Name] = entry.Hash
		case !found && t.isRegular(entry.Name):
			tracked = append(tracked, entry.Name)
		}
	}
	t.paths = slices.Compact(slices.Sorted(slices.Values(append(t.paths, tracked...))))
}

// isRegular reports whether a path leads to a file, through no symbolic link.
func (t *Tree) isRegular(name string) bool {
	resolved, err := filepath.EvalSymlinks(t.abs(name))
	if err != nil || !fs.ValidPath(name) || resolved != t.abs(name) {
		return false
	}
	info, err := os.Stat(resolved)
	return err == nil && info.Mode().IsRegular()
}

func (t *Tree) abs(name string) string { return filepath.Join(t.Root, filepath.FromSlash(name)) }

// Paths lists the regular files, sorted.
func (t *Tree) Paths() []string { return t.paths }

// Submodules lists the folders that belong to another repository.
func (t *Tree) Submodules() []string { return t.submodules.paths() }

// Open returns the content of a file, or flux.ErrLimit if it is too large for a build.
func (t *Tree) Open(name string) (io.ReadCloser, error) {
	if content, kept := t.small.get(name); kept {
		return io.NopCloser(bytes.NewReader(content)), nil
	}
	if commit, isSubmodule := t.submodules.open(name); isSubmodule {
		return commit, nil
	}
	info, err := os.Stat(t.abs(name))
	if err != nil {
		return nil, err
	}
	if err := flux.CheckSize(name, info.Size()); err != nil {
		return nil, err
	}
	if !t.small.hasRoomFor(info.Size()) {
		return os.Open(t.abs(name))
	}
	content, err := os.ReadFile(t.abs(name))
	if err != nil {
		return nil, err
	}
	t.small.add(name, content)
	return io.NopCloser(bytes.NewReader(content)), nil
}

// Read is like Open, but returns the whole content.
func (t *Tree) Read(name string) ([]byte, error) { return readAll(t.Open(name)) }

func readAll(file io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(file)
	return content, errors.Join(err, file.Close())
}

// Remotes returns the URLs of the clone's remotes.
func (t *Tree) Remotes() (urls []string) {
	if t.clone == nil {
		return nil
	}
	remotes, _ := t.clone.Remotes() // the clone was opened with the same config
	for _, remote := range remotes {
		urls = append(urls, remote.Config().URLs...)
	}
	slices.Sort(urls)
	return urls
}

// DefaultBranch returns the default branch of the remote origin; empty if the clone has not recorded it.
func (t *Tree) DefaultBranch() string {
	if t.clone == nil {
		return ""
	}
	head, err := t.clone.Reference(plumbing.NewRemoteHEADReferenceName(git.DefaultRemoteName), false)
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(head.Target().Short(), git.DefaultRemoteName+"/")
}

// Commit returns the files of a branch, a tag, a hash, or a revision such as HEAD~1.
func (t *Tree) Commit(revision string) (*Commit, error) {
	if errors.Is(t.cloneErr, git.ErrRepositoryNotExists) {
		return nil, fmt.Errorf("%s is not a Git clone", t.Root)
	}
	if t.cloneErr != nil {
		return nil, fmt.Errorf("opening the clone in %s: %w", t.Root, t.cloneErr)
	}
	hash, err := t.clone.ResolveRevision(plumbing.Revision(revision))
	if err != nil {
		return nil, fmt.Errorf("this clone has no commit %q; fetch it first (in a GitHub job, "+
			"set fetch-depth on actions/checkout)", revision)
	}
	return t.readCommit(*hash)
}
