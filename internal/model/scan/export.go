package scan

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	securefs "github.com/fluxcd/pkg/kustomize/filesys"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// An export is the file system of one build: Flux's secure one, on a scratch
// folder that holds only what the build has reached.
type export struct {
	filesys.FileSystem
	artifact *view
	root     string
	// cancelled returns an error once the folder is being removed.
	cancelled func() error

	generated map[string][]byte // the kustomization that Flux writes, by its path
	contents  map[string][]byte // the files that were read and checked, by path
	origins   map[string]string // the paths that origin annotations name
	manifests []string          // the YAML files that Flux lists, in a path that has no kustomization
	lenient   bool              // let a patch find no target
	decrypted decryptedSources
	globals   *globals
	limits    limits

	gaps         []string           // what was left out, since it cannot be had offline
	resourceGaps int                // how many of those are entries of resources
	remoteBase   string             // a Git repository that a kustomization lists
	sealed       string             // an encrypted file that Flux would decrypt before the build
	resources    map[string]bool    // the paths that are listed as resources
	listedBy     map[string]mention // where a kustomization of the repository lists a path
	invalid      error              // why a kustomization file does not parse
	last         string             // the path that kustomize asked for last
	entered      string             // the kustomization that it read last
	escaped      bool               // it asked for a path outside the artifact
	failure      error              // our own, which kustomize would report as the repository's
}

// A mention is an entry of a kustomization file.
type mention struct{ file, entry string }

func newExport(a *view, g *globals) (*export, error) {
	scratch, err := os.MkdirTemp("", "fluxstrap-scan-")
	if err != nil {
		return nil, fmt.Errorf("create a scratch folder: %w", err)
	}
	e := &export{artifact: a, globals: g, generated: map[string][]byte{}, resources: map[string]bool{}}
	e.contents, e.listedBy, e.origins = map[string][]byte{}, map[string]mention{}, map[string]string{}
	e.decrypted.contents = map[string][]byte{}
	// kustomize resolves symlinks, and on macOS the temporary folder is behind one.
	root, _, err := filesys.MakeFsOnDisk().CleanedAbs(scratch)
	if err == nil {
		e.root = root.String()
		e.FileSystem, err = securefs.MakeFsOnDiskSecure(e.root)
	}
	if err != nil {
		return nil, fmt.Errorf("open the scratch folder: %w", errors.Join(err, os.Remove(scratch)))
	}
	return e, nil
}

func (e *export) abs(name string) string {
	return filepath.Join(e.root, filepath.FromSlash(name))
}

// rel returns the artifact's path for a path on disk, or "" if it lies outside.
func (e *export) rel(abs string) string {
	name, err := filepath.Rel(e.root, abs)
	if err != nil || !filepath.IsLocal(name) {
		return ""
	}
	return filepath.ToSlash(name)
}

// ReadFile serves kustomize straight from the artifact. Whatever is not there
// is left to the secure file system, so that the error is the one that Flux gives.
func (e *export) ReadFile(abs string) ([]byte, error) {
	if err := e.cancelled(); err != nil {
		return nil, err
	}
	name := e.rel(abs)
	isKustomization := isKustomizationFile(name)
	data, generated := e.generated[name]
	if !generated && !e.artifact.hasFile(name) {
		if !isKustomization { // kustomize tries all three names
			e.last = name
			e.reach(name)
		}
		return e.FileSystem.ReadFile(abs)
	}
	e.last = name
	if !generated {
		data = e.served(name)
	}
	if isKustomization && e.limits.err == nil {
		e.entered = name
		return e.offline(name, data)
	}
	return data, e.limits.err
}

func isKustomizationFile(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

// CleanedAbs is how kustomize enters a folder.
func (e *export) CleanedAbs(abs string) (filesys.ConfirmedDir, string, error) {
	e.reach(e.rel(abs))
	return e.FileSystem.CleanedAbs(abs)
}

// content is the only way by which a build reads the repository. It returns nil once a limit is exceeded.
func (e *export) content(name string) []byte {
	if _, read := e.contents[name]; !read && e.limits.err == nil {
		data, err := e.artifact.read(name)
		if errors.Is(err, flux.ErrLimit) {
			e.limits.err = err
			return nil
		}
		e.fail(err)
		e.limits.checkFile(e.artifact.origin(name), data)
		e.contents[name] = data
	}
	if e.limits.err != nil {
		return nil
	}
	return e.contents[name]
}

func (e *export) fail(err error) {
	if e.failure == nil {
		e.failure = err
	}
}

func (e *export) leaveOut(reason string) {
	if !slices.Contains(e.gaps, reason) {
		e.gaps = append(e.gaps, reason)
	}
}

// reach puts a file or a folder on disk, without its content: kustomize gets that from ReadFile.
// Only a kustomization is written whole, because Flux's generator reads it from there.
func (e *export) reach(name string) {
	switch {
	case e.cancelled() != nil:
	case !filepath.IsLocal(name):
		e.escaped = true
	case e.artifact.opaqueAt(name) != "":
		e.leaveOut(name + " is in " + e.artifact.opaqueAt(name))
	case e.artifact.hasFile(name):
		data := e.content(name)
		if !isKustomizationFile(name) {
			data = nil
		}
		e.fail(os.MkdirAll(e.abs(path.Dir(name)), 0o700))
		e.fail(os.WriteFile(e.abs(name), data, 0o600))
	case e.artifact.hasDir(name):
		e.fail(os.MkdirAll(e.abs(name), 0o700))
	}
}

// reachManifests exports what Flux's generator reads in dir: its kustomization
// or, failing that, each YAML file down to the folders that have one. It
// returns those YAML files.
func (e *export) reachManifests(dir string) (manifests []string) {
	if file := e.kustomizationIn(dir); file != "" {
		e.reach(file)
		return nil
	}
	folder := e.artifact.folder(dir)
	for _, what := range folder.opaque {
		e.leaveOut("it may take in " + what)
	}
	var visited string
	for _, name := range folder.paths {
		first, _, nested := strings.Cut(strings.TrimPrefix(name, dir+"/"), "/")
		switch ext := path.Ext(name); {
		case nested && first != visited:
			visited = first
			if sub := path.Join(dir, first); e.artifact.hasDir(sub) {
				manifests = append(manifests, e.reachManifests(sub)...)
			}
		case !nested && (ext == ".yaml" || ext == ".yml") && e.artifact.hasFile(name):
			e.reach(name)
			manifests = append(manifests, name)
		}
	}
	return manifests
}

func (e *export) kustomizationIn(dir string) string {
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		if name := path.Join(dir, base); e.artifact.hasFile(name) {
			return name
		}
	}
	return ""
}
