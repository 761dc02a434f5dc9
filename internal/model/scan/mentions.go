package scan

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Mentions reports whether a file contains one of the words. It is for a search through files that no cluster may
// read, so it keeps only a small piece in memory. It skips a file that is too large for any build.
func Mentions(files Files, path string, words ...string) (bool, error) {
	file, err := files.Open(path)
	if errors.Is(err, flux.ErrLimit) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()

	overlap := 0
	for _, word := range words {
		overlap = max(overlap, len(word))
	}
	piece := make([]byte, overlap+8<<10)
	for {
		n, err := io.ReadFull(file, piece[overlap:])
		inPiece := func(word string) bool { return bytes.Contains(piece[:overlap+n], []byte(word)) }
		if slices.ContainsFunc(words, inPiece) {
			return true, nil
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		copy(piece, piece[n:]) // a word may start in this piece, and end in the next
	}
}
