package impact

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// This file reads kustomization files, to see what shapes the objects that no build shows.

// An overlay is a kustomization file.
type overlay struct {
	file string
	types.Kustomization
}

// overlayIn returns nil if a folder has no kustomization file that can be read. A build reports why.
func (x *index) overlayIn(dir string) *overlay {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		o := &overlay{file: path.Join(dir, name)}
		content, err := x.Files.Read(o.file)
		if err == nil {
			_, err = flux.CheckYAML(o.file, content)
		}
		if err == nil && o.Unmarshal(content) == nil {
			o.FixKustomization()
			return o
		}
	}
	return nil
}

func (o *overlay) resolve(entries ...string) (paths []string) {
	for _, entry := range entries {
		paths = append(paths, path.Join(path.Dir(o.file), entry))
	}
	return paths
}

// listed returns the paths of its resources and components.
func (o *overlay) listed() []string { return o.resolve(slices.Concat(o.Resources, o.Components)...) }

// overlaysAbove returns a kustomization file, and those among the inputs of its build that include it.
// The outermost is first.
func (x *index) overlaysAbove(file string, inputs []string) (chain []*overlay) {
	var all []*overlay
	for _, input := range inputs {
		if slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(input)) {
			if o := x.overlayIn(path.Dir(input)); o != nil {
				all = append(all, o)
			}
		}
	}
	for i := slices.IndexFunc(all, func(o *overlay) bool { return o.file == file }); i >= 0; {
		chain = slices.Insert(chain, 0, all[i])
		all = slices.Delete(all, i, i+1)
		i = slices.IndexFunc(all, func(o *overlay) bool { return slices.Contains(o.listed(), path.Dir(chain[0].file)) })
	}
	return chain
}

// namingOf says how a Kustomization and its overlays name objects, as in ", as shop/prod-*". It is empty if they do not.
func namingOf(ks *kustomizev1.Kustomization, chain []*overlay) string {
	namespace, prefix, suffix := ks.Spec.TargetNamespace, ks.Spec.NamePrefix, ks.Spec.NameSuffix
	for _, o := range chain {
		if namespace == "" {
			namespace = o.Namespace
		}
		prefix, suffix = prefix+o.NamePrefix, o.NameSuffix+suffix
	}
	if namespace+prefix+suffix == "" {
		return ""
	}
	return fmt.Sprintf(", as %s/%s*%s", namespace, prefix, suffix)
}

// patchesOf returns the edits with which an overlay can rename or remove an object, and a hash of their files.
//
//nolint:staticcheck // kustomize still reads its deprecated fields.
func (x *index) patchesOf(o *overlay) []any {
	files := slices.Concat(o.Components, o.Transformers)
	for _, patch := range slices.Concat(o.Patches, o.PatchesJson6902) {
		files = append(files, patch.Path)
	}
	for _, patch := range o.PatchesStrategicMerge {
		files = append(files, string(patch))
	}
	for _, replacement := range o.Replacements {
		files = append(files, replacement.Path)
	}
	files = slices.DeleteFunc(files, func(file string) bool { return file == "" })
	return []any{files, o.Patches, o.PatchesJson6902, o.Replacements, x.filesIn(o.resolve(files...)...)}
}

// filesFrom returns a hash of each file in a folder, and in all that its kustomization files lead to.
func (x *index) filesFrom(dir string) []string {
	paths := []string{dir}
	for _, file := range x.Files.Paths() { // Flux generates a kustomization file that lists these
		if isIn(file, dir) && slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file)) {
			paths = append(paths, path.Dir(file))
		}
	}
	for i := 0; i < len(paths); i++ { // The list grows while it is read.
		if o := x.overlayIn(paths[i]); o != nil {
			isKnown := func(listed string) bool { return slices.Contains(paths, listed) || strings.HasPrefix(listed, "..") }
			paths = append(paths, slices.DeleteFunc(o.listed(), isKnown)...)
		}
	}
	return x.filesIn(paths...)
}

// filesIn returns a hash of each file and submodule that is one of the paths, or is below one.
func (x *index) filesIn(paths ...string) (hashes []string) {
	for _, file := range slices.Concat(x.Files.Paths(), x.Files.Submodules()) {
		if slices.ContainsFunc(paths, func(dir string) bool { return isIn(file, dir) }) {
			content, _ := x.Files.Read(file) // one that is too large counts as empty
			hashes = append(hashes, fmt.Sprintf("%s %x", file, sha256.Sum256(content)))
		}
	}
	return hashes
}

func isIn(file, dir string) bool {
	return dir == "." || file == dir || strings.HasPrefix(file, dir+"/")
}
