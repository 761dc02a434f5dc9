package worktree

import (
	"errors"
	"path/filepath"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

// openClone opens a clone so that go-git streams a large object, and does not read it into memory first.
func openClone(root string) (*git.Repository, error) {
	clone, err := git.PlainOpenWithOptions(root, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
	if err != nil {
		return nil, err
	}
	own, onDisk := clone.Storer.(*filesystem.Storage)
	if !onDisk {
		return clone, nil
	}
	objects, options := cache.NewObjectLRUDefault(), filesystem.Options{LargeObjectThreshold: 1 << 20}
	s := &storage{Storage: filesystem.NewStorageWithOptions(own.Filesystem(), objects, options)}
	disk := osfs.New(filepath.VolumeName(root) + string(filepath.Separator))
	others, _ := dotgit.NewWithOptions(own.Filesystem(), dotgit.Options{AlternatesFS: disk}).Alternates() // most have none
	for _, other := range others {
		s.alternates = append(s.alternates, filesystem.NewObjectStorageWithOptions(other, objects, options))
	}
	clone.Storer = s
	return clone, nil
}

// A storage also has the objects that a clone borrows if it was made with --shared or --reference.
// go-git 5 can find those by itself, but reads the index of each pack again for every object.
type storage struct {
	*filesystem.Storage
	alternates []*filesystem.ObjectStorage
}

// EncodedObject implements storer.EncodedObjectStorer.
func (s *storage) EncodedObject(kind plumbing.ObjectType, hash plumbing.Hash) (plumbing.EncodedObject, error) {
	found, err := s.Storage.EncodedObject(kind, hash)
	for _, other := range s.alternates {
		if errors.Is(err, plumbing.ErrObjectNotFound) {
			found, err = other.EncodedObject(kind, hash)
		}
	}
	return found, err
}

// HashesWithPrefix is what go-git looks for in a storage, to resolve a short hash.
func (s *storage) HashesWithPrefix(prefix []byte) ([]plumbing.Hash, error) {
	hashes, err := s.Storage.HashesWithPrefix(prefix)
	for _, other := range s.alternates {
		more, otherErr := other.HashesWithPrefix(prefix)
		hashes, err = append(hashes, more...), errors.Join(err, otherErr)
	}
	return hashes, err
}
