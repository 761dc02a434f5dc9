// Package render turns options into the files of flux-system/, and reads the options back from them.
package render

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

// The files in Flux's folder. The first two are the flux CLI's, byte for byte.
const (
	ComponentsFile = "gotk-components.yaml"
	SyncFile       = "gotk-sync.yaml"
	// What a person had edited into SyncFile moves to these two when it is written again. They are that person's.
	KeptPatchFile   = "sync-patch.yaml"
	KeptObjectsFile = "sync-objects.yaml"
)

// Layout places Flux's folder: it is named for the namespace, inside the cluster's path.
type Layout struct{ Path, Namespace string }

// Dir returns Flux's folder.
func (l Layout) Dir() string { return path.Join(l.Path, l.Namespace) }

// File returns the path of a file in Flux's folder.
func (l Layout) File(name string) string { return path.Join(l.Dir(), name) }

// Writes reports whether a file is one that fluxstrap generates or edits. The others in Flux's folder are the user's.
func (l Layout) Writes(file string) bool {
	name, inside := strings.CutPrefix(file, l.Dir()+"/")
	return inside && (strings.HasPrefix(name, "fluxstrap-") || slices.Contains(append(konfig.RecognizedKustomizationFileNames(), ComponentsFile, SyncFile), name))
}

// Kustomization returns the path of a folder's kustomization file, under any name that kustomize knows; empty for none.
func Kustomization(files *gitrepo.Snapshot, dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if file := path.Join(dir, name); files.Has(file) {
			return file
		}
	}
	return ""
}

// Objects parses a file of the repository. A missing file, or one of comments alone, contains none.
func Objects(files *gitrepo.Snapshot, file string) ([]*unstructured.Unstructured, error) {
	content := files.Content(file)
	if _, err := flux.CheckYAML(file, content); err != nil {
		return nil, err
	}
	objects, err := ssautils.ReadObjects(bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return objects, nil
}

// Find returns the object of the given kind and name, or nil.
func Find(objects []*unstructured.Unstructured, kind, name string) *unstructured.Unstructured {
	i := slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == kind && o.GetName() == name })
	if i < 0 {
		return nil
	}
	return objects[i]
}

// Dotted writes a path of the repository as Flux shows it: ./a/b, and ./ for the root.
func Dotted(path string) string { return cmp.Or(TargetPath(path), "./") }
