package gitrepo

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// ErrTemporaryFile is wrapped by the error for a fetch that finds no room on this machine.
var ErrTemporaryFile = errors.New("the temporary file for the fetch cannot be written")

// A spool keeps the objects of one fetch outside the store, so that a large file that nobody reads takes no memory.
type spool struct {
	bytes  *scratch
	writer *bufio.Writer
	// total also counts the objects that were dropped.
	total int64
}

func newSpool() *spool {
	bytes := &scratch{}
	return &spool{bytes: bytes, writer: bufio.NewWriter(bytes)}
}

// add stores the object that write produces. It checks the limits first.
func (s *spool) add(kind plumbing.ObjectType, size int64, write func(io.Writer) error) (*spooled, error) {
	readWhole := kind == plumbing.CommitObject || kind == plumbing.TreeObject
	switch {
	case size < 0 || size > maxFetchSize-s.total:
		return nil, errTooLarge
	case readWhole && size > flux.MaxFileSize:
		return nil, flux.CheckSize("a Git "+kind.String(), size)
	}
	start, hasher := s.bytes.size, plumbing.NewHasher(kind, size)
	err := write(io.MultiWriter(s.writer, hasher))
	if diskErr := s.writer.Flush(); diskErr != nil { // the writer also reports an earlier failure
		return nil, fmt.Errorf("%w: %w", ErrTemporaryFile, diskErr)
	}
	if err != nil {
		return nil, err
	}
	if s.bytes.size != start+size {
		return nil, packfile.ErrMalformedPackFile
	}
	s.total += size
	return &spooled{bytes: s.bytes, start: start, size: size, kind: kind, hash: hasher.Sum()}, nil
}

// dropLast removes the object that was added last.
func (s *spool) dropLast(object *spooled) error { return s.bytes.truncate(object.start) }

// spooled is a plumbing.EncodedObject that cannot be changed.
type spooled struct {
	bytes       *scratch
	start, size int64
	kind        plumbing.ObjectType
	hash        plumbing.Hash
}

func (o *spooled) section() *io.SectionReader { return io.NewSectionReader(o.bytes, o.start, o.size) }

func (o *spooled) Hash() plumbing.Hash             { return o.hash }
func (o *spooled) Type() plumbing.ObjectType       { return o.kind }
func (o *spooled) Size() int64                     { return o.size }
func (o *spooled) Reader() (io.ReadCloser, error)  { return io.NopCloser(o.section()), nil }
func (o *spooled) Writer() (io.WriteCloser, error) { return nil, errors.ErrUnsupported }
func (o *spooled) SetType(plumbing.ObjectType)     {}
func (o *spooled) SetSize(int64)                   {}
