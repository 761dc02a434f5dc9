package scan

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// An artifact is the tree that a source hands to kustomize-controller. Ignore
// rules are matched on demand, as a cluster reads few of a repository's files.
type artifact struct {
	files   Files
	paths   []string // sorted, ignored ones included
	sparse  []string
	ignore  gitignore.Matcher
	opaque  map[string]string // folders whose content is not in files, and what each is
	origins map[string]string // the repository paths of copied files
}

func newArtifact(files Files) *artifact {
	return &artifact{
		files:  &serialFiles{Files: files},
		paths:  slices.Sorted(slices.Values(files.Paths())),
		ignore: sourceignore.NewMatcher(nil),
		opaque: map[string]string{},
	}
}

// serialFiles lets parallel builds read Files, which need not be safe for concurrent use.
type serialFiles struct {
	Files
	mu sync.Mutex
}

// Read implements Files.
func (f *serialFiles) Read(name string) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.Files.Read(name)
}

func (a *artifact) addSubmodules() {
	for _, dir := range a.files.Submodules() {
		a.opaque[cleanPath(dir)] = "the submodule " + dir
	}
}

// filtered returns what a GitRepository makes of the whole repository a.
func (a *artifact) filtered(spec *sourcev1.GitRepositorySpec) (*artifact, error) {
	out := &artifact{files: a.files, paths: a.paths, opaque: map[string]string{}}
	for _, dir := range spec.SparseCheckout {
		out.sparse = append(out.sparse, strings.TrimPrefix(dir, "./"))
	}
	if spec.RecurseSubmodules {
		out.addSubmodules()
	}
	for _, include := range spec.Include {
		out.opaque[cleanPath(include.GetToPath())] = "the included GitRepository " + include.GitRepositoryRef.Name
	}
	patterns, err := out.ignorePatterns()
	if err != nil {
		return nil, err
	}
	if spec.Ignore != nil {
		patterns = append(patterns, sourceignore.ReadPatterns(strings.NewReader(*spec.Ignore), nil)...)
	}
	// In source-controller 1.9, one rule of the user's turns off the default
	// rules, all but those for Git's own files.
	out.ignore = sourceignore.NewDefaultMatcher(nil, nil)
	if len(patterns) > 0 {
		out.ignore = sourceignore.NewMatcher(append(sourceignore.VCSPatterns(nil), patterns...))
	}
	return out, nil
}

// ignorePatterns reads the .sourceignore files, the deeper ones last so that they win.
func (a *artifact) ignorePatterns() ([]gitignore.Pattern, error) {
	var names []string
	for _, name := range a.paths {
		if path.Base(name) == sourceignore.IgnoreFile && a.checksOut(name, false) {
			names = append(names, name)
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	var patterns []gitignore.Pattern
	for _, name := range names {
		data, err := a.read(name)
		if err != nil {
			return nil, err
		}
		parts := strings.Split(name, "/")
		patterns = append(patterns, sourceignore.ReadPatterns(bytes.NewReader(data), parts[:len(parts)-1])...)
	}
	return patterns, nil
}

// checksOut compares plain prefixes, as the sparse checkout of go-git 5 does.
func (a *artifact) checksOut(name string, isDir bool) bool {
	if isDir {
		name += "/"
	}
	return len(a.sparse) == 0 || slices.ContainsFunc(a.sparse, func(prefix string) bool {
		return strings.HasPrefix(name, prefix) || isDir && strings.HasPrefix(prefix, name)
	})
}

func (a *artifact) excludes(name string, isDir bool) bool {
	return name != "." && (!a.checksOut(name, isDir) || a.ignore.Match(strings.Split(name, "/"), isDir))
}

func (a *artifact) tracks(name string) bool {
	_, found := slices.BinarySearch(a.paths, name)
	return found
}

func (a *artifact) hasFile(name string) bool {
	return a.tracks(name) && !a.excludes(name, false)
}

// hasDir is true for a folder whose files are all ignored, unless it is ignored
// itself, and for an ignored folder that a rule lets a file back into.
func (a *artifact) hasDir(dir string) bool {
	below := a.below(dir)
	tracked := dir == "." || len(below) > 0 ||
		slices.ContainsFunc(a.files.Submodules(), func(sub string) bool { return a.origins == nil && within(sub, dir) })
	return tracked && !a.excludes(dir, true) || slices.ContainsFunc(below, a.hasFile)
}

// below returns the paths under dir, ignored ones included.
func (a *artifact) below(dir string) []string {
	if dir == "." {
		return a.paths
	}
	from, _ := slices.BinarySearch(a.paths, dir+"/")
	to, _ := slices.BinarySearch(a.paths, dir+string(rune('/'+1)))
	return a.paths[from:to]
}

// opaqueAt describes the folder of unknown content that name lies in, if any.
// An include may be laid over the repository's own files, which are still known.
func (a *artifact) opaqueAt(name string) string {
	if a.tracks(name) || len(a.below(name)) > 0 {
		return ""
	}
	for _, dir := range slices.Sorted(maps.Keys(a.opaque)) {
		if within(name, dir) {
			return a.opaque[dir]
		}
	}
	return ""
}

// origin returns the repository path of a file in the artifact.
func (a *artifact) origin(name string) string {
	if original, copied := a.origins[name]; copied {
		return original
	}
	return name
}

func (a *artifact) read(name string) ([]byte, error) {
	data, err := a.files.Read(a.origin(name))
	if err != nil && !errors.Is(err, flux.ErrLimit) { // that error names the file already
		return nil, fmt.Errorf("read %s: %w", a.origin(name), err)
	}
	return data, err
}

// cleanPath resolves a path against the artifact's root, which it cannot leave.
func cleanPath(name string) string {
	return path.Join(".", path.Clean("/"+name))
}

func within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}
