package gitrepo

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// ErrTemporaryFile is wrapped by the error for a fetch that finds no room on this machine.
var ErrTemporaryFile = errors.New("the temporary file for the fetch cannot be written")

// A spool keeps the objects of one fetch in a temporary file, so that a file that nobody reads takes no memory.
// The system frees that file when the process ends in any way, or when no object in it is in use any more.
type spool struct {
	file   *os.File
	writer *bufio.Writer
	// end is the length of the file. Total also counts the objects that were dropped.
	end, total int64
}

func newSpool() (*spool, error) {
	file, err := createSelfDeleting("fluxstrap-fetch-")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrTemporaryFile, err)
	}
	return &spool{file: file, writer: bufio.NewWriter(file)}, nil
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
	hasher := plumbing.NewHasher(kind, size)
	err := write(io.MultiWriter(s.writer, hasher))
	if diskErr := s.writer.Flush(); diskErr != nil { // the writer also reports an earlier failure
		return nil, fmt.Errorf("%w: %w", ErrTemporaryFile, diskErr)
	}
	if err != nil {
		return nil, err
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	if err != nil || end != s.end+size {
		return nil, cmp.Or(err, packfile.ErrMalformedPackFile)
	}
	object := &spooled{file: s.file, start: s.end, size: size, kind: kind, hash: hasher.Sum()}
	s.end, s.total = end, s.total+size
	return object, nil
}

// dropLast removes the object that was added last.
func (s *spool) dropLast(object *spooled) error {
	s.end = object.start
	_, err := s.file.Seek(s.end, io.SeekStart)
	return cmp.Or(err, s.file.Truncate(s.end))
}

// spooled is a plumbing.EncodedObject that cannot be changed.
type spooled struct {
	file        *os.File
	start, size int64
	kind        plumbing.ObjectType
	hash        plumbing.Hash
}

func (o *spooled) section() *io.SectionReader { return io.NewSectionReader(o.file, o.start, o.size) }

func (o *spooled) Hash() plumbing.Hash             { return o.hash }
func (o *spooled) Type() plumbing.ObjectType       { return o.kind }
func (o *spooled) Size() int64                     { return o.size }
func (o *spooled) Reader() (io.ReadCloser, error)  { return io.NopCloser(o.section()), nil }
func (o *spooled) Writer() (io.WriteCloser, error) { return nil, errors.ErrUnsupported }
func (o *spooled) SetType(plumbing.ObjectType)     {}
func (o *spooled) SetSize(int64)                   {}
