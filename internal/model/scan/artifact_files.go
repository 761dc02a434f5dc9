package scan

import (
	"io/fs"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

// InArtifact returns a repository's files without those that a GitRepository leaves out of its artifact.
func InArtifact(files Files, spec *sourcev1.GitRepositorySpec) (Files, error) {
	filtered, err := newArtifact(files).filtered(spec)
	return artifactFiles{files, filtered}, err
}

type artifactFiles struct {
	Files
	artifact *artifact
}

// Paths implements Files.
func (f artifactFiles) Paths() []string {
	return slices.DeleteFunc(slices.Clone(f.artifact.paths), func(name string) bool { return !f.artifact.hasFile(name) })
}

// Read implements Files.
func (f artifactFiles) Read(name string) ([]byte, error) {
	if !f.artifact.hasFile(name) {
		return nil, fs.ErrNotExist
	}
	return f.Files.Read(name)
}
