package model

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Action is what a Change does to an object.
type Action string

// The actions. An object that is Removed has left the files or its chart; Change.Deletions says if it is deleted.
const (
	Added   Action = "added"
	Changed Action = "changed"
	Removed Action = "removed"
)

// Difference is an object that is not the same in two Trees.
type Difference struct {
	// Name is the object's "Kind/namespace/name", and Release that of the HelmRelease whose chart has it, if any.
	Name, Release string
	Action        Action
	// Before is nil for an object that is added, and After for one that is removed.
	Before, After *unstructured.Unstructured
}

// Count returns the number of objects with an action.
func (c *Change) Count(action Action) (n int) {
	for _, d := range c.Differences {
		if d.Action == action {
			n++
		}
	}
	return n
}

// A version is an object in one Tree.
type version struct {
	*unstructured.Unstructured
	release string
}

type versions map[object.ObjMetadata]version

// versionsOf leaves out the charts that are not rendered in the other Tree, although that has their HelmRelease.
func versionsOf(tree, other *Tree) versions {
	all := versions{}
	add := func(objects []scan.Object, release string) {
		for _, o := range objects {
			all[identity(object.UnstructuredToObjMetadata(o.Unstructured))] = version{o.Unstructured, release}
		}
	}
	for _, r := range tree.Releases {
		if !slices.ContainsFunc(other.Releases, func(o scan.Rendering) bool { return !o.IsRendered() && o.Ref() == r.Ref() }) {
			add(slices.Concat(r.CRDs, r.Objects), ssautils.FmtUnstructured(r.Unstructured))
		}
	}
	add(tree.Objects(), "")
	return all
}

// differences lists the objects of the files first, and then those of each chart.
func differences(old, now versions) (all []Difference) {
	both := maps.Clone(old)
	maps.Copy(both, now)
	for id, v := range both {
		d := Difference{ssautils.FmtUnstructured(v.Unstructured), v.release, Changed, old[id].Unstructured, now[id].Unstructured}
		switch {
		case d.Before == nil:
			d.Action = Added
		case d.After == nil:
			d.Action = Removed
		case d.Before == d.After || reflect.DeepEqual(d.Before.Object, d.After.Object):
			continue
		}
		all = append(all, d)
	}
	slices.SortFunc(all, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.Release, b.Release), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// hashSuffix matches what kustomize appends to the name of a ConfigMap or Secret that it generates.
var hashSuffix = regexp.MustCompile(`-[245-9bcdfghkmt]{10}$`)

// identity is the same for all versions of an object, also for a generated one whose name follows its content.
func identity(id object.ObjMetadata) object.ObjMetadata {
	if id.GroupKind.Group == "" && (id.GroupKind.Kind == "ConfigMap" || id.GroupKind.Kind == "Secret") {
		id.Name = hashSuffix.ReplaceAllString(id.Name, "-")
	}
	return id
}

// unseenUpgrades returns the releases that stay and whose inputs change, while a chart of theirs is not rendered.
func unseenUpgrades(before, after *Tree, all []Difference) (releases []scan.Ref) {
	changed := map[scan.Ref]bool{}
	for _, d := range all {
		if d.Action == Changed {
			changed[scan.RefOf(d.After)] = true
		}
	}
	for _, r := range after.Releases {
		inputs := append([]scan.Ref{r.Ref(), r.Source}, r.Values...)
		unseen := r.Unknown != nil || r.Err == nil && before.RenderingOf(r.Ref()) == nil
		existed := slices.ContainsFunc(before.Releases, func(was scan.Rendering) bool { return was.Ref() == r.Ref() })
		if unseen && existed && slices.ContainsFunc(inputs, func(ref scan.Ref) bool { return changed[ref] }) {
			releases = append(releases, r.Ref())
		}
	}
	return releases
}
