package gitrepo

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// A delta builds an object from parts of another one and from new bytes: see gitformat-pack(5).
// go-git 5.19 either keeps the base in memory, or reads it again from its start for each step backwards.

// readDeltaHeader returns the size of the result.
func readDeltaHeader(instructions *bufio.Reader, baseSize int64) (int64, error) {
	expected, expectedErr := binary.ReadUvarint(instructions)
	size, sizeErr := binary.ReadUvarint(instructions)
	if errors.Join(expectedErr, sizeErr) != nil || expected != uint64(baseSize) || size > math.MaxInt64 {
		return 0, packfile.ErrInvalidDelta
	}
	return int64(size), nil
}

func applyDelta(w io.Writer, instructions *bufio.Reader, base io.ReaderAt, size int64) error {
	for size > 0 {
		source, length, err := nextPart(instructions, base)
		if err != nil || length == 0 || length > size {
			return packfile.ErrInvalidDelta
		}
		if _, err := io.CopyN(w, source, length); err != nil {
			return err
		}
		size -= length
	}
	return nil
}

// nextPart reads one instruction, and returns where its bytes come from.
func nextPart(instructions *bufio.Reader, base io.ReaderAt) (source io.Reader, length int64, err error) {
	const fromBase, defaultLength = 0x80, 0x10000
	code, err := instructions.ReadByte()
	if err != nil || code&fromBase == 0 {
		return instructions, int64(code), err
	}
	// Each other bit says that one byte follows: four of the offset, and then three of the length.
	var fields [8]byte
	for bit := range 7 {
		if code&(1<<bit) != 0 && err == nil {
			fields[bit], err = instructions.ReadByte()
		}
	}
	offset := int64(binary.LittleEndian.Uint32(fields[:4]))
	length = cmp.Or(int64(binary.LittleEndian.Uint32(fields[4:])), defaultLength)
	return io.NewSectionReader(base, offset, length), length, err
}
