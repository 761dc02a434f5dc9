package scan

import (
	"crypto/sha256"
	"maps"
	"slices"
)

// A view is the only way by which a build looks at an artifact. It records every answer, and so it can tell
// whether another artifact would give the same build.
type view struct {
	artifact *artifact
	seen     observations
}

// observations are all that a build has learned of its artifact.
type observations struct {
	paths    map[string]pathFacts
	folders  map[string]folderFacts
	contents map[string][sha256.Size]byte
}

// pathFacts are the answers of the artifact's methods for one path, which need not exist.
type pathFacts struct {
	isFile, isDir             bool
	origin, opaque, whyAbsent string
}

// folderFacts list a folder to any depth.
type folderFacts struct {
	// paths include the ignored ones.
	paths []string
	// opaque describes the folders of unknown content.
	opaque []string
}

func newView(a *artifact) *view {
	return &view{a, observations{map[string]pathFacts{}, map[string]folderFacts{}, map[string][sha256.Size]byte{}}}
}

func (v *view) hasFile(name string) bool     { return v.path(name).isFile }
func (v *view) hasDir(name string) bool      { return v.path(name).isDir }
func (v *view) origin(name string) string    { return v.path(name).origin }
func (v *view) opaqueAt(name string) string  { return v.path(name).opaque }
func (v *view) whyAbsent(name string) string { return v.path(name).whyAbsent }

func (v *view) path(name string) pathFacts {
	facts, known := v.seen.paths[name]
	if !known {
		facts = v.artifact.pathFacts(name)
		v.seen.paths[name] = facts
	}
	return facts
}

func (v *view) folder(dir string) folderFacts {
	facts := v.artifact.folderFacts(dir)
	v.seen.folders[dir] = facts
	return facts
}

func (v *view) read(name string) ([]byte, error) {
	data, err := v.artifact.read(name)
	v.seen.contents[name] = sha256.Sum256(data)
	if err != nil {
		v.seen.contents[name] = [sha256.Size]byte{} // no content has this digest, so the build is never reused
	}
	return data, err
}

// holdFor reports whether an artifact gives all the same answers.
func (o observations) holdFor(a *artifact) bool {
	for name, facts := range o.paths {
		if a.pathFacts(name) != facts {
			return false
		}
	}
	for dir, facts := range o.folders {
		now := a.folderFacts(dir)
		if !slices.Equal(now.paths, facts.paths) || !slices.Equal(now.opaque, facts.opaque) {
			return false
		}
	}
	for name, digest := range o.contents {
		if data, err := a.read(name); err != nil || sha256.Sum256(data) != digest {
			return false
		}
	}
	return true
}

func (a *artifact) pathFacts(name string) pathFacts {
	facts := pathFacts{isFile: a.hasFile(name), isDir: a.hasDir(name), origin: a.origin(name), opaque: a.opaqueAt(name)}
	if !facts.isFile && !facts.isDir {
		facts.whyAbsent = a.whyAbsent(name)
	}
	return facts
}

func (a *artifact) folderFacts(dir string) folderFacts {
	facts := folderFacts{paths: a.below(dir)}
	for _, name := range slices.Sorted(maps.Keys(a.opaque)) {
		if within(name, dir) && !a.excludes(name, true) {
			facts.opaque = append(facts.opaque, a.opaque[name])
		}
	}
	return facts
}
