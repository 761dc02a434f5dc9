package scan

import (
	"fmt"

	"sigs.k8s.io/kustomize/api/types"

	fluxbase "github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// limits checks the YAML of one build before kustomize parses it. After the first refusal, it accepts nothing.
type limits struct {
	objects int
	values  fluxbase.YAMLBudget
	err     error
}

// checkFile checks a file and counts its objects. Origin is its path in the repository.
func (l *limits) checkFile(origin string, data []byte) {
	var objects int
	objects, l.err = l.values.Check(origin, data)
	l.objects += objects
	if l.objects > fluxbase.MaxObjects {
		l.err = fmt.Errorf("%s %w: with this file, the build reads more than %d objects",
			origin, fluxbase.ErrLimit, fluxbase.MaxObjects)
	}
}

// checkInline checks strings that kustomize parses as YAML. The check of their file saw them only as strings.
func (l *limits) checkInline(place string, texts ...string) {
	for _, text := range texts {
		if l.err == nil {
			_, l.err = fluxbase.CheckYAML("the inline YAML in "+place, []byte(text))
		}
	}
}

// checkEntries checks the inline YAML of a kustomization. It also checks the listed resources,
// so that a build with too many objects is refused before kustomize starts to compare them.
//
//nolint:staticcheck // kustomize still reads its deprecated fields.
func (f listing) checkEntries(k *types.Kustomization) {
	place := f.artifact.origin(f.file)
	for _, patches := range [][]types.Patch{k.Patches, k.PatchesJson6902} {
		for _, patch := range patches {
			f.limits.checkInline(place, patch.Patch)
		}
	}
	for _, patch := range k.PatchesStrategicMerge {
		f.limits.checkInline(place, string(patch))
	}
	for _, plugins := range [][]string{k.Generators, k.Transformers, k.Validators} {
		f.limits.checkInline(place, plugins...)
	}
	for _, entry := range k.Resources {
		f.load(entry)
	}
}
