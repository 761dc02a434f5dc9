package model

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/model/impact"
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
			all[scan.WithoutHash(object.UnstructuredToObjMetadata(o.Unstructured))] = version{o.Unstructured, release}
		}
	}
	for _, r := range tree.Releases {
		if !slices.ContainsFunc(other.Releases,
			func(o scan.Rendering) bool { return !o.IsRendered() && o.Ref() == r.Ref() }) {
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
		d := Difference{
			ssautils.FmtUnstructured(v.Unstructured), v.release, Changed, old[id].Unstructured, now[id].Unstructured,
		}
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

// withoutHidden leaves out the objects that seem to be removed only because a build above them fails.
func withoutHidden(all []Difference, before, after *Tree, deletions []impact.Deletion) []Difference {
	isHidden := map[object.ObjMetadata]bool{}
	for _, b := range before.Builds() { // a parent comes before its children
		if next := after.buildNamed(b.Ref()); next != nil && next.Err != nil || next == nil && isHidden[b.Ref().ID()] {
			for _, o := range b.Objects {
				isHidden[o.Ref().ID()] = true
			}
		}
	}
	for _, r := range before.Releases {
		for _, o := range slices.Concat(r.CRDs, r.Objects) {
			isHidden[o.Ref().ID()] = isHidden[r.Ref().ID()]
		}
	}
	for _, d := range deletions {
		delete(isHidden, d.ID)
	}
	return slices.DeleteFunc(all, func(d Difference) bool {
		return d.Action == Removed && isHidden[object.UnstructuredToObjMetadata(d.Before)]
	})
}
