package impact

import (
	"path"
	"reflect"
	"slices"
	"sync"

	"github.com/fluxcd/cli-utils/pkg/object"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// An index finds the objects and the charts of a State. It is safe for concurrent use.
type index struct {
	State
	definitions scan.Definitions
	objects     map[scan.Ref]scan.Object
	renderings  map[scan.Ref]*scan.Rendering
	charts      func() map[scan.Ref]scan.Chart
	// members has what the charts and the ResourceSets contain.
	members func() map[object.ObjMetadata]bool
	// paths are those of the files and the submodules, sorted.
	paths func() []string
	// overlays has the overlay of each folder that was read, and hashes the hash of each such file.
	overlays, hashes sync.Map
}

func newIndex(s State) *index {
	x := &index{
		State: s, definitions: s.Definitions(), charts: sync.OnceValue(s.Charts),
		objects: map[scan.Ref]scan.Object{}, renderings: map[scan.Ref]*scan.Rendering{},
	}
	for _, b := range s.Builds() {
		for _, o := range b.Objects {
			x.objects[o.Ref()] = o
		}
	}
	for i, r := range s.Releases {
		x.renderings[r.Ref()] = &s.Releases[i]
	}
	x.members = sync.OnceValue(x.listMembers)
	x.paths = sync.OnceValue(func() []string {
		return slices.Sorted(slices.Values(slices.Concat(s.Files.Paths(), s.Files.Submodules())))
	})
	return x
}

func (x *index) listMembers() map[object.ObjMetadata]bool {
	var objects []scan.Object
	for _, r := range x.Releases {
		objects = append(objects, r.Objects...)
	}
	for ref, o := range x.objects {
		if ref.ID().GroupKind == resourceSetKind {
			objects = append(objects, setMembers(o, x.definitions).manifests...)
		}
	}
	ids := map[object.ObjMetadata]bool{}
	for _, o := range objects {
		ids[o.Ref().ID()] = true
	}
	return ids
}

// has reports whether anything is known to apply an object.
func (x *index) has(id object.ObjMetadata) bool {
	_, built := x.objects[scan.RefOfID(id)]
	return built || x.members()[id]
}

// renderingOf returns nil if the chart was not rendered, or was rendered for another spec of the HelmRelease.
func (x *index) renderingOf(hr scan.Object) *scan.Rendering {
	r := x.renderings[hr.Ref()]
	if r == nil || !r.IsRendered() || !reflect.DeepEqual(r.Unstructured.Object["spec"], hr.Object["spec"]) {
		return nil
	}
	return r
}

// fails reports whether the chart of a HelmRelease certainly cannot be rendered, so that no upgrade starts.
func (x *index) fails(hr scan.Object) bool {
	r := x.renderings[hr.Ref()]
	return r != nil && r.Err != nil
}

func (x *index) chartOf(hr scan.Object) scan.Chart {
	if known, found := x.charts()[hr.Ref()]; found {
		return known
	}
	release, _ := scan.AsRelease(hr)
	return scan.ChartAmong(nil, release)
}

// inputsOf returns what decides the objects of a release, as far as the files have it.
func (x *index) inputsOf(hr scan.Object) []any {
	release, _ := scan.AsRelease(hr)
	inputs := []any{hr.Object["spec"], x.specOf(release.Source)}
	if release.Source == x.SourceRef() {
		inputs = append(inputs, x.filesIn(path.Join(".", release.Chart)))
	}
	for _, ref := range release.Values {
		if o, found := x.objects[ref]; found {
			inputs = append(inputs, scan.Data(o.Unstructured))
		}
	}
	return inputs
}

func (x *index) specOf(ref scan.Ref) any {
	if o, found := x.objects[ref]; found {
		return o.Object["spec"]
	}
	return nil
}
