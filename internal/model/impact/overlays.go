package impact

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// This file reads kustomization files, to see what shapes the objects that no build shows.

// An overlay is a kustomization file.
type overlay struct {
	file string
	types.Kustomization
	// listed are the paths of its resources and components.
	listed []string
}

// overlayIn returns nil if a folder has no kustomization file that can be read. A build reports why.
func (x *index) overlayIn(dir string) *overlay {
	o, isRead := x.overlays.Load(dir)
	if !isRead {
		o, _ = x.overlays.LoadOrStore(dir, x.readOverlay(dir))
	}
	return o.(*overlay)
}

func (x *index) readOverlay(dir string) *overlay {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		o := &overlay{file: path.Join(dir, name)}
		content, err := x.Files.Read(o.file)
		if err == nil {
			_, err = flux.CheckYAML(o.file, content)
		}
		if err == nil && o.Unmarshal(content) == nil {
			o.FixKustomization()
			o.listed = o.resolve(slices.Concat(o.Resources, o.Components)...)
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

// parentsAmong returns, for each folder, the kustomization files among the inputs of a build that list it.
func (x *index) parentsAmong(inputs []string) map[string][]*overlay {
	parents := map[string][]*overlay{}
	for _, input := range kube.Where(inputs, isOverlay) {
		if o := x.overlayIn(path.Dir(input)); o != nil {
			for _, dir := range o.listed {
				parents[dir] = append(parents[dir], o)
			}
		}
	}
	return parents
}

func isOverlay(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file))
}

// chainsTo returns each way on which a build reaches the first overlay of a chain, with the outermost overlay first.
func chainsTo(chain []*overlay, parents map[string][]*overlay) (chains [][]*overlay) {
	const most = 1000 // a few files can list each other in very many ways
	for _, parent := range parents[path.Dir(chain[0].file)] {
		if !slices.Contains(chain, parent) && len(chains) < most {
			chains = append(chains, chainsTo(slices.Insert(slices.Clone(chain), 0, parent), parents)...)
		}
	}
	if chains == nil {
		return [][]*overlay{chain}
	}
	return chains
}

// namingOf says how a Kustomization and its overlays name objects, as in ", as shop/prod-*".
// It is empty if they do not.
func (x *index) namingOf(ks *kustomizev1.Kustomization, chain []*overlay) string {
	namespace, prefix, suffix := ks.Spec.TargetNamespace, ks.Spec.NamePrefix, ks.Spec.NameSuffix
	namers := x.withComponents(nil, componentsOf(ks), chain)
	for _, o := range chain {
		namers = x.withComponents(append(namers, o), o.resolve(o.Components...), chain)
	}
	for _, namer := range namers {
		namespace, prefix, suffix = cmp.Or(namespace, namer.Namespace), prefix+namer.NamePrefix, namer.NameSuffix+suffix
	}
	if namespace+prefix+suffix == "" {
		return ""
	}
	return fmt.Sprintf(", as %s/%s*%s", namespace, prefix, suffix)
}

// withComponents appends some components, each followed by its own. kustomize applies them in the opposite order.
func (x *index) withComponents(list []*overlay, dirs []string, except []*overlay) []*overlay {
	for _, dir := range slices.Backward(dirs) {
		if o := x.overlayIn(dir); o != nil && !slices.Contains(list, o) && !slices.Contains(except, o) {
			list = x.withComponents(append(list, o), o.resolve(o.Components...), except)
		}
	}
	return list
}

func componentsOf(ks *kustomizev1.Kustomization) (dirs []string) {
	for _, entry := range ks.Spec.Components {
		dirs = append(dirs, path.Join(".", ks.Spec.Path, entry))
	}
	return dirs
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
	if len(files)+len(o.Patches)+len(o.PatchesJson6902)+len(o.Replacements) == 0 {
		return nil
	}
	return []any{files, o.Patches, o.PatchesJson6902, o.Replacements, x.filesIn(o.resolve(files...)...)}
}

// filesFrom returns a hash of each file in a folder, and in all that its kustomization files lead to.
func (x *index) filesFrom(dir string) []string {
	paths := []string{dir}
	for _, file := range kube.Where(x.pathsIn(dir), isOverlay) { // Flux generates a kustomization file that lists these
		paths = append(paths, path.Dir(file))
	}
	for i := 0; i < len(paths); i++ { // The list grows while it is read.
		if o := x.overlayIn(paths[i]); o != nil {
			isKnown := func(listed string) bool { return slices.Contains(paths, listed) || strings.HasPrefix(listed, "..") }
			paths = append(paths, slices.DeleteFunc(slices.Clone(o.listed), isKnown)...)
		}
	}
	return x.filesIn(paths...)
}

// filesIn returns a hash of each file and submodule that is one of the paths, or is below one.
func (x *index) filesIn(paths ...string) (hashes []string) {
	for _, dir := range paths {
		for _, file := range x.pathsIn(dir) {
			hash, isKnown := x.hashes.Load(file)
			if !isKnown {
				content, _ := x.Files.Read(file) // one that is too large counts as empty
				hash, _ = x.hashes.LoadOrStore(file, fmt.Sprintf("%s %x", file, sha256.Sum256(content)))
			}
			hashes = append(hashes, hash.(string))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hashes)))
}

func (x *index) pathsIn(dir string) []string {
	all := x.paths()
	if dir == "." {
		return all
	}
	if _, isFile := slices.BinarySearch(all, dir); isFile {
		return []string{dir}
	}
	start, _ := slices.BinarySearch(all, dir+"/")
	end, _ := slices.BinarySearch(all, dir+"0") // the character after the slash
	return all[start:end]
}
