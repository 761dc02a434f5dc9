package model

import (
	"bytes"
	"cmp"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// droppedFromBrokenBuilds finds the data that a change removes from a Kustomization which does not build in the base.
// With no earlier build to compare, it goes by the manifests that the Kustomization's path leads to.
func droppedFromBrokenBuilds(before, after *Tree) (deletions []impact.Deletion) {
	for _, b := range before.Builds() {
		if b.Err == nil || !b.Kustomization.Spec.Prune {
			continue
		}
		next := cmp.Or(after.buildNamed(b.Ref()), &b)
		staying := slices.Concat(next.Objects, manifestsFrom(after.Files, render.Path(next.Kustomization)))
		for _, o := range manifestsFrom(before.Files, render.Path(b.Kustomization)) {
			id := o.Ref().ID()
			hasData := impact.HoldsData(id.GroupKind, o.Unstructured) || o.GetKind() == helmv2.HelmReleaseKind ||
				scan.IsKustomization(o)
			stays := slices.ContainsFunc(staying, func(other scan.Object) bool { return mayBeSame(o, other) })
			if hasData && !stays && !impact.HasPruneDisabled(o.Unstructured) {
				staying = append(staying, o) // a patch may name it again
				deletions = append(deletions,
					impact.Deletion{ID: id, Object: o.Unstructured, Data: true, Cause: impact.Pruned, By: b.Ref().ID()})
			}
		}
	}
	return deletions
}

// mayBeSame allows for a manifest that gets its namespace from an overlay.
func mayBeSame(a, b scan.Object) bool {
	one, other := a.Ref(), b.Ref()
	one.Namespace, other.Namespace = cmp.Or(one.Namespace, other.Namespace), cmp.Or(other.Namespace, one.Namespace)
	return one == other
}

// changedBrokenBuilds returns the Kustomizations that build in neither commit, and whose files differ.
func changedBrokenBuilds(before, after *Tree) (unknown []impact.Unknown) {
	isSame := func(was, now string) bool {
		return was == now && bytes.Equal(readWithinLimits(before.Files, was), readWithinLimits(after.Files, now))
	}
	for _, b := range before.Builds() {
		next := after.buildNamed(b.Ref())
		if b.Err == nil && b.EarlierCommit == "" || next == nil || next.Err == nil {
			continue
		}
		was := yamlFrom(before.Files, render.Path(b.Kustomization))
		now := yamlFrom(after.Files, render.Path(next.Kustomization))
		if !slices.EqualFunc(was, now, isSame) {
			unknown = append(unknown, impact.Unknown{In: b.Ref().ID(), What: "its files, which do not build"})
		}
	}
	return unknown
}

// manifestsFrom returns the objects in the files that a folder leads to, up to the first fault in each.
func manifestsFrom(files Files, dir string) (objects []scan.Object) {
	for _, file := range yamlFrom(files, dir) {
		found, _ := ssautils.ReadObjects(bytes.NewReader(readWithinLimits(files, file)))
		for _, o := range found {
			objects = append(objects, scan.Object{Unstructured: o, File: file})
		}
	}
	return objects
}

// yamlFrom returns the YAML files that a folder leads to.
func yamlFrom(files Files, dir string) []string {
	paths, entries, reached := files.Paths(), []string{dir}, map[string]bool{dir: true}
	for i := 0; i < len(entries); i++ { // The list grows while it is read.
		for _, next := range entriesOf(files, paths, entries[i]) {
			if !reached[next] {
				entries, reached[next] = append(entries, next), true
			}
		}
	}
	return kube.Where(paths, func(file string) bool {
		return reached[file] && (path.Ext(file) == ".yaml" || path.Ext(file) == ".yml")
	})
}

// wordOrComment finds the paths in a kustomization file, which may be the one that does not parse.
var wordOrComment = regexp.MustCompile(`#.*|[\w./-]+`)

// entriesOf returns the kustomization file of a folder, and what it names. If it has none, that is all in the folder.
func entriesOf(files Files, paths []string, dir string) (entries []string) {
	prefix := strings.TrimPrefix(dir+"/", "./")
	for _, file := range paths {
		if rest, isInside := strings.CutPrefix(file, prefix); isInside {
			child, _, _ := strings.Cut(rest, "/")
			entries = append(entries, prefix+child)
		}
	}
	i := slices.IndexFunc(entries, isKustomizationFile)
	if i < 0 {
		return entries
	}
	named := []string{entries[i]}
	for _, word := range wordOrComment.FindAllString(string(readWithinLimits(files, entries[i])), -1) {
		if !strings.HasPrefix(word, "#") {
			named = append(named, path.Join(dir, word))
		}
	}
	return named
}

func isKustomizationFile(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(file))
}

// readWithinLimits returns nil for a file that cannot be read. The build has reported why.
func readWithinLimits(files Files, file string) []byte {
	content, _ := files.Read(file)
	if _, err := flux.CheckYAML(file, content); errors.Is(err, flux.ErrLimit) {
		return nil
	}
	return content
}
