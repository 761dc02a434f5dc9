package gitrepo

import (
	"bytes"
	"os"
)

// maxInMemory is the size of a fetch that needs no temporary file, and so also works on a read-only file system.
const maxInMemory = 16 << 20

// scratch is a run of bytes that grows at its end. It moves from memory to a temporary file when it becomes large.
// The system frees that file when the process ends in any way, or when nothing refers to it any more.
type scratch struct {
	memory []byte
	file   *os.File
	size   int64
}

// Write implements io.Writer.
func (s *scratch) Write(data []byte) (n int, err error) {
	if s.file == nil && s.size+int64(len(data)) <= maxInMemory {
		s.memory, s.size = append(s.memory[:s.size], data...), s.size+int64(len(data))
		return len(data), nil
	}
	if s.file == nil {
		if s.file, err = createSelfDeleting("fluxstrap-fetch-"); err != nil {
			return 0, err
		}
		if _, err := s.file.Write(s.memory[:s.size]); err != nil {
			return 0, err
		}
		s.memory = nil
	}
	n, err = s.file.WriteAt(data, s.size)
	s.size += int64(n)
	return n, err
}

// ReadAt implements io.ReaderAt.
func (s *scratch) ReadAt(data []byte, offset int64) (int, error) {
	if s.file != nil {
		return s.file.ReadAt(data, offset)
	}
	return bytes.NewReader(s.memory).ReadAt(data, offset)
}

// truncate drops the bytes after a size.
func (s *scratch) truncate(size int64) error {
	s.size = size
	if s.file == nil {
		return nil
	}
	return s.file.Truncate(size)
}

// Close frees the file at once, if there is one.
func (s *scratch) Close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}
