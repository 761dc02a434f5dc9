package desire

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Conversion is what the commit changes because the new release has other APIs than the files use.
type Conversion struct {
	// Rewritten has each file that gets newer API versions, with the fields that were converted in it.
	Rewritten map[string][]string
	// Revived lists the converted fields that the installed Flux ignores, and that will now have an effect.
	Revived []string
}

// convertFiles converts all the cluster's files in an upgrade. In any other run it converts only those that fluxstrap
// generates: a release that is newer than fluxstrap may have newer APIs for them.
func convertFiles(ctx context.Context, r *request, d *Desired) error {
	rewriter := upgrade.NewRewriter(apisOf(d.Flux), d.Files().Content)
	version := d.Components.Version
	changesAPIs := flux.OlderMinor(d.Installed.Version(), version) || flux.OlderMinor(r.state.Install.Version(), version)
	if rewriter.Back = r.cfg.RollsBack(); (changesAPIs || rewriter.Back) && r.state.Repo.Head.Err == nil {
		return rewriteFiles(ctx, r, d, rewriter)
	}
	generated := func(file string) bool { return strings.HasPrefix(file, d.Layout.File("fluxstrap-")) }
	rewriter.Include(kube.Where(d.Edits.Paths(), generated), nil)
	if edits := rewriter.Pass().Edits; len(edits) > 0 {
		return loadRewritten(ctx, r, d, d.Edits, edits)
	}
	return nil
}

// loadRewritten builds the repository again, with the generated files and a rewrite over them.
func loadRewritten(ctx context.Context, r *request, d *Desired, generated, rewritten gitrepo.Edits) error {
	folder := d.Layout.Edit(d.Base)
	folder.Set(generated)
	folder.Set(rewritten)
	return loadFolder(ctx, r, d, folder)
}

func include(rewriter *upgrade.Rewriter, tree *model.Tree) {
	for _, b := range tree.AllBuilds() {
		rewriter.Include(b.Inputs, scan.Plain(b.Objects))
	}
}

// rewriteFiles adds the edits to the commit that move the cluster's files to the new release's APIs.
//
// One pass is not enough: a converted patch can make a Kustomization read more files, and a shared file can force
// the files of another cluster to follow. Each pass only adds files, so the passes end.
func rewriteFiles(ctx context.Context, r *request, d *Desired, rewriter *upgrade.Rewriter) (err error) {
	generated, before := d.Edits, d.Tree
	include(rewriter, before)
	var neighbours []*neighbour
	if len(rewriter.Pass().Edits) > 0 {
		neighbours, err = findNeighbours(ctx, r, d)
		if err != nil {
			return err
		}
	}
	for _, n := range neighbours {
		rewriter.Neighbours = append(rewriter.Neighbours, &n.Neighbour)
	}
	var applied gitrepo.Edits
	result := rewriter.Pass()
	for !maps.EqualFunc(result.Edits, applied, bytes.Equal) {
		applied = result.Edits
		if err := loadRewritten(ctx, r, d, generated, applied); err != nil || d.Tree == nil {
			return err
		}
		include(rewriter, d.Tree)
		if err := rebuildNeighbours(ctx, neighbours, d.Files(), applied); err != nil {
			return err
		}
		result = rewriter.Pass()
	}
	maps.DeleteFunc(result.Converted, func(file string, _ []string) bool { return d.Edits[file] == nil })
	d.Conversion.Rewritten = result.Converted
	if !rewriter.Back {
		installed := apisOf(d.Installed.Objects)
		maps.Copy(installed, upgrade.APIsOf(r.state.Cluster.CRDs.Value)) // Git may be ahead of the cluster
		d.Conversion.Revived = revivedFields(installed, before)
	}

	if result.Refused == nil {
		for _, o := range kube.Where(d.Tree.Objects(), func(o scan.Object) bool { return !o.Encrypted }) {
			result.Refused = append(result.Refused, rewriter.LostFields(o.Unstructured, o.File)...)
		}
		// A patch that selects the old version does not match in a gotk-sync.yaml that is generated again.
		regenerated := func(o scan.Object) bool { return generated[o.File] != nil }
		result.Refused = append(result.Refused, changedObjects(before, d.Tree, regenerated)...)
		for _, n := range neighbours {
			result.Refused = append(result.Refused, n.changed...)
		}
	}
	refuseRewrite(d, result)
	return nil
}

func refuseRewrite(d *Desired, result upgrade.Pass) {
	if result.Refused != nil {
		d.Note(finding.BuildAPIVersions.Failf("some files cannot be converted safely for Flux %s", d.Components.Version).
			With(result.Refused...).Fixf("change these lines yourself, push, and run again"))
	}
	if result.Shared != nil {
		d.Note(finding.BuildAPIVersions.
			Failf("Flux %s needs newer API versions in files that other clusters also use", d.Components.Version).
			With(result.Shared...).
			Fixf("upgrade those clusters first, to a release that serves both versions: " +
				"--version 2.6.4, or 2.7.5 for the image automation kinds"))
	}
}

// revivedFields lists the converted fields that the installed Flux ignores: it stores a version that lacks them.
func revivedFields(installed upgrade.APIs, before *model.Tree) (lines []string) {
	for _, o := range before.Objects() {
		for _, field := range installed.Ignores(o.Unstructured) {
			lines = append(lines, fmt.Sprintf("%s: %s of %s", o.File, field, ssautils.FmtUnstructured(o.Unstructured)))
		}
	}
	return lines
}

func apisOf(objects []*unstructured.Unstructured) upgrade.APIs {
	return upgrade.APIsOf(kube.AllAs[apiextensionsv1.CustomResourceDefinition](objects, "CustomResourceDefinition"))
}

// changedObjects lists what a rewrite changes besides API versions and converted fields.
// Only Flux's own kinds can change: a patch may select them by a version that the rewrite did not recognise.
func changedObjects(before, after *model.Tree, skip func(scan.Object) bool) (lines []string) {
	builds := map[string]scan.Build{}
	for _, b := range after.Builds() {
		builds[b.Kustomization.Namespace+"/"+b.Kustomization.Name] = b
	}
	for _, old := range before.Builds() {
		name := old.Kustomization.Namespace + "/" + old.Kustomization.Name
		now, found := builds[name]
		// The scan ignores patches in removed fields, so a Kustomization that had some builds differently now.
		if !found || old.Err != nil || len(old.Kustomization.Spec.Patches) != len(now.Kustomization.Spec.Patches) {
			continue
		}
		if now.Err != nil && len(now.Unset) == 0 {
			lines = append(lines, fmt.Sprintf("Kustomization %s would not build: %v", name, now.Err))
		}
		objects := map[scan.Ref][]*unstructured.Unstructured{} // a build can yield one object twice
		for _, o := range kube.Where(now.Objects, scan.Object.IsFluxKind) {
			objects[o.Ref()] = append(objects[o.Ref()], o.WithoutHashes())
		}
		for _, o := range old.Objects {
			if now.Err != nil || skip(o) || !o.IsFluxKind() {
				continue
			}
			isSame := func(next *unstructured.Unstructured) bool { return upgrade.SameMeaning(o.WithoutHashes(), next) }
			if !slices.ContainsFunc(objects[o.Ref()], isSame) {
				lines = append(lines, fmt.Sprintf("%s: %s would change, because a patch depends on its old API version",
					o.File, ssautils.FmtUnstructured(o.Unstructured)))
			}
		}
	}
	return lines
}
