package model

import (
	"bytes"
	"io"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

// Edited returns files with edits laid over them.
func Edited(files Files, edits gitrepo.Edits) Files { return editedFiles{files, edits} }

type editedFiles struct {
	Files
	edits gitrepo.Edits
}

func (f editedFiles) Paths() []string {
	paths := slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Files.Paths(), f.edits.Paths()))))
	return slices.DeleteFunc(paths, func(file string) bool {
		content, edited := f.edits[file]
		return edited && content == nil
	})
}

func (f editedFiles) Read(file string) ([]byte, error) {
	if content := f.edits[file]; content != nil {
		return content, nil
	}
	return f.Files.Read(file)
}

func (f editedFiles) Open(file string) (io.ReadCloser, error) {
	if content := f.edits[file]; content != nil {
		return io.NopCloser(bytes.NewReader(content)), nil
	}
	return f.Files.Open(file)
}
