package model

import (
	"bytes"
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// droppedFromBrokenBuilds finds the data that a fix removes from a Kustomization which did not build before.
// With no build to compare, it goes by the manifests that the Kustomization's path leads to.
func droppedFromBrokenBuilds(before, after *Tree) (deletions []impact.Deletion) {
	for _, b := range before.Builds() {
		if b.Err == nil || !b.Kustomization.Spec.Prune {
			continue
		}
		dir, others := render.Path(b.Kustomization), []scan.Object(nil)
		was := manifestsFrom(before.Files, dir)
		for _, next := range after.Builds() {
			if next.Ref() == b.Ref() {
				dir = render.Path(next.Kustomization)
			} else {
				others = append(others, next.Objects...)
			}
		}
		now := manifestsFrom(after.Files, dir)
		moved := slices.Concat(without(now, was, placeOf), without(others, before.Objects(), scan.Object.Ref))
		for _, o := range without(was, now, placeOf) {
			id := o.Ref().ID()
			hasData := impact.HoldsData(id.GroupKind, o.Unstructured) || o.GetKind() == helmv2.HelmReleaseKind
			if hasData && !slices.ContainsFunc(moved, func(other scan.Object) bool { return mayBeSame(o, other) }) {
				deletions = append(deletions,
					impact.Deletion{ID: id, Object: o.Unstructured, Data: true, Cause: impact.Pruned, By: b.Ref().ID()})
			}
		}
	}
	return deletions
}

// placeOf identifies a manifest. One with no namespace gets it from an overlay, for which its folder stands.
func placeOf(o scan.Object) scan.Ref {
	ref := o.Ref()
	ref.Namespace = cmp.Or(ref.Namespace, path.Dir(o.File)+"/")
	return ref
}

func mayBeSame(a, b scan.Object) bool {
	one, other := a.Ref(), b.Ref()
	one.Namespace, other.Namespace = cmp.Or(one.Namespace, other.Namespace), cmp.Or(other.Namespace, one.Namespace)
	return one == other
}

func without(objects, others []scan.Object, key func(scan.Object) scan.Ref) []scan.Object {
	isOther := map[scan.Ref]bool{}
	for _, o := range others {
		isOther[key(o)] = true
	}
	return kube.Where(objects, func(o scan.Object) bool { return !isOther[key(o)] })
}

// manifestsFrom returns the objects in the files that a folder leads to, up to the first fault in each.
func manifestsFrom(files Files, dir string) (objects []scan.Object) {
	paths := files.Paths()
	for entries, i := []string{dir}, 0; i < len(entries); i++ { // The list grows while it is read.
		for _, next := range entriesOf(files, paths, entries[i]) {
			if !slices.Contains(entries, next) {
				entries = append(entries, next)
			}
		}
		// Only a path that is listed is read, so that no entry can lead out of the repository.
		if extension := path.Ext(entries[i]); (extension == ".yaml" || extension == ".yml") && slices.Contains(paths, entries[i]) {
			found, _ := ssautils.ReadObjects(bytes.NewReader(readWithinLimits(files, entries[i])))
			for _, o := range found {
				objects = append(objects, scan.Object{Unstructured: o, File: entries[i]})
			}
		}
	}
	return objects
}

// entriesOf returns what the kustomization file of a folder lists. If it has none that parses, that is all in it.
func entriesOf(files Files, paths []string, dir string) (entries []string) {
	prefix := strings.TrimPrefix(dir+"/", "./")
	for _, file := range paths {
		rest, isInside := strings.CutPrefix(file, prefix)
		if !isInside {
			continue
		}
		var k types.Kustomization
		if slices.Contains(konfig.RecognizedKustomizationFileNames(), rest) && k.Unmarshal(readWithinLimits(files, file)) == nil {
			k.FixKustomization()
			entries = nil
			for _, listed := range slices.Concat(k.Resources, k.Components) {
				entries = append(entries, path.Join(dir, listed))
			}
			return entries
		}
		child, _, _ := strings.Cut(rest, "/")
		entries = append(entries, prefix+child)
	}
	return entries
}

// readWithinLimits returns nil for a file that cannot be read. The build has reported why.
func readWithinLimits(files Files, file string) []byte {
	content, _ := files.Read(file)
	if _, err := flux.CheckYAML(file, content); errors.Is(err, flux.ErrLimit) {
		return nil
	}
	return content
}
