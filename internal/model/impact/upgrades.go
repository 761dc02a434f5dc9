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
	known, defined := before.Definitions(), after.Definitions()
	incomplete := slices.ContainsFunc(after.Releases, func(r scan.Rendering) bool { return !r.IsRendered() })
	for _, was := range before.Releases {
		now := after.RenderingOf(was.Ref())
		if now == nil {
			continue
		}
		release := []object.ObjMetadata{idOf(was.Ref())}
		for _, o := range leaving(was.Objects, now.Objects) {
			id := idOf(o.Ref())
			// A chart may make an object only if its CRD exists, and that may be in a chart that is not rendered now.
			lostItsCRD := incomplete && known[id.GroupKind] != nil && defined[id.GroupKind] == nil
			if isKeptByHelm(o.Unstructured) || !o.Ref().IsKnown() || lostItsCRD {
				continue
			}
			appliesOthers := id.GroupKind == helmReleaseKind || scan.IsKustomization(o)
			deletions = append(deletions, Deletion{
				ID: id, Object: o.Unstructured, Data: appliesOthers || holdsData(id.GroupKind, o.Unstructured),
				Certain: was.Doubt == "" && now.Doubt == "" && !isSuspended(now.Unstructured),
				Upgrade: true, By: idOf(now.In), Via: release, Follows: slices.Clone(release),
			})
		}
	}
	return deletions
}

// leaving returns the objects that only the first list has. An empty namespace matches any, because the scope of a
// kind is only guessed while its CRD is not known.
func leaving(before, after []scan.Object) []scan.Object {
	namespaces := map[scan.Ref][]string{}
	anywhere := func(o scan.Object) scan.Ref {
		ref := o.Ref()
		ref.Namespace = ""
		return ref
	}
	for _, o := range after {
		namespaces[anywhere(o)] = append(namespaces[anywhere(o)], o.GetNamespace())
	}
	return slices.DeleteFunc(slices.Clone(before), func(o scan.Object) bool {
		return slices.ContainsFunc(namespaces[anywhere(o)], func(namespace string) bool {
			return namespace == o.GetNamespace() || namespace == "" || o.GetNamespace() == ""
		})
	})
}

func idOf(ref scan.Ref) object.ObjMetadata {
	return object.ObjMetadata{GroupKind: schema.GroupKind{Group: ref.Group, Kind: ref.Kind}, Namespace: ref.Namespace, Name: ref.Name}
}
