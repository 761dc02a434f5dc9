package impact

import (
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// RemovedByUpgrades returns the objects that leave the manifest of a Helm release, which Helm then deletes.
// It knows only the releases whose charts are rendered in both trees.
func RemovedByUpgrades(before, after *scan.Result) (deletions []Deletion) {
	for _, was := range before.Releases {
		now := after.RenderingOf(was.Ref())
		if now == nil {
			continue
		}
		stays := map[scan.Ref]bool{}
		for _, o := range now.Objects {
			stays[o.Ref()] = true
		}
		release := []object.ObjMetadata{idOf(was.Ref())}
		for _, o := range was.Objects {
			if stays[o.Ref()] || isKeptByHelm(o.Unstructured) || !o.Ref().IsKnown() {
				continue
			}
			id := idOf(o.Ref())
			deletions = append(deletions, Deletion{
				ID: id, Object: o.Unstructured, Data: holdsData(id.GroupKind, o.Unstructured), Upgrade: true,
				Certain: was.Doubt == "" && now.Doubt == "" && !isSuspended(now.Unstructured),
				By:      idOf(now.In), Via: release, Follows: slices.Clone(release),
			})
		}
	}
	return deletions
}

func idOf(ref scan.Ref) object.ObjMetadata {
	return object.ObjMetadata{GroupKind: schema.GroupKind{Group: ref.Group, Kind: ref.Kind}, Namespace: ref.Namespace, Name: ref.Name}
}
