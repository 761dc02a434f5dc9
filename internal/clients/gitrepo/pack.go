package gitrepo

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/storer"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// The limits on one fetched commit. docs/security.md states them.
const (
	maxFetchSize = 4 << 30
	maxEntries   = 1_000_000
)

var (
	errTooLarge = fmt.Errorf("the commit %w: its files have more than %d GiB", flux.ErrLimit, maxFetchSize>>30)
	errTooMany  = fmt.Errorf("the commit %w: it has more than %d files and folders", flux.ErrLimit, maxEntries)
)

// An unpacker streams the objects of one pack into a spool.
// go-git 5.19's own parser is not used, because it reads each object into memory, whatever its size.
type unpacker struct {
	spool *spool
	store storer.EncodedObjectStorer
	// objects are by their offset in the pack.
	objects map[int64]*spooled
	// waiting are the deltas whose base has not been seen yet.
	waiting map[baseName][]delta
	hashes  map[plumbing.Hash]*spooled
}

// A baseName is how a delta refers to the object that it changes: by its offset in the pack, or else by its hash.
type baseName struct {
	offset int64
	hash   plumbing.Hash
}

type delta struct {
	offset       int64
	instructions *spooled
}

// unpack adds the objects of a pack to the store: all of them, or none.
func unpack(pack io.Reader, store storer.EncodedObjectStorer) error {
	spool := newSpool()
	u := unpacker{
		spool: spool, store: store, objects: map[int64]*spooled{}, waiting: map[baseName][]delta{},
		hashes: map[plumbing.Hash]*spooled{},
	}
	if err := u.read(packfile.NewScanner(pack)); err != nil {
		return errors.Join(err, spool.bytes.Close())
	}
	for _, object := range u.hashes {
		if _, err := store.SetEncodedObject(object); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) read(scanner *packfile.Scanner) error {
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if count > maxEntries {
		return errTooMany
	}
	for range count {
		if err := u.readObject(scanner); err != nil {
			return err
		}
	}
	if len(u.waiting) > 0 {
		return packfile.ErrReferenceDeltaNotFound
	}
	_, err = scanner.Checksum()
	return err
}

func (u *unpacker) readObject(scanner *packfile.Scanner) error {
	header, err := scanner.NextObjectHeader()
	if err != nil {
		return err
	}
	object, err := u.spool.add(header.Type, header.Length, func(w io.Writer) error {
		_, _, err := scanner.NextObject(w)
		return err
	})
	if err != nil {
		return err
	}
	if !header.Type.IsDelta() {
		return u.add(header.Offset, object)
	}
	name, d := baseName{header.OffsetReference, header.Reference}, delta{header.Offset, object}
	base := u.objects[name.offset]
	if header.Type == plumbing.REFDeltaObject {
		base = u.hashes[name.hash]
	}
	if base == nil {
		u.waiting[name] = append(u.waiting[name], d)
		return nil
	}
	return u.resolve(d, base)
}

// add records the complete object that was spooled last, and resolves the deltas that have waited for it.
func (u *unpacker) add(offset int64, object *spooled) error {
	// Each fetch brings all files again, and one copy is enough.
	stored, _ := u.store.EncodedObject(object.kind, object.hash)
	if earlier, isSpooled := stored.(*spooled); isSpooled {
		if err := u.spool.dropLast(object); err != nil {
			return err
		}
		object = earlier
	}
	u.objects[offset], u.hashes[object.hash] = object, object
	for _, name := range []baseName{{offset: offset}, {hash: object.hash}} {
		deltas := u.waiting[name]
		delete(u.waiting, name)
		for _, d := range deltas {
			if err := u.resolve(d, object); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u *unpacker) resolve(d delta, base *spooled) error {
	instructions := bufio.NewReader(d.instructions.section())
	size, err := readDeltaHeader(instructions, base.size)
	if err != nil {
		return err
	}
	object, err := u.spool.add(base.kind, size, func(w io.Writer) error {
		return applyDelta(w, instructions, base.section(), size)
	})
	if err != nil {
		return err
	}
	return u.add(d.offset, object)
}
