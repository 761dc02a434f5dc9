package plan

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/upgrade"
)

// convertFiles converts all the cluster's files in an upgrade. In any other run it converts only those that fluxstrap
// generates: a release that is newer than fluxstrap may have newer APIs for them.
func (p *planner) convertFiles(ctx context.Context) error {
	r := &rewriter{
		target: upgrade.APIsOf(p.CRDs()), files: p.Commit.Files(), parsed: map[string]*upgrade.File{},
		own: map[string]bool{}, lookalikes: map[schema.GroupVersionKind]bool{},
	}
	if p.changesAPIs() && p.state.Repo.Head.Err == nil {
		return p.rewriteFiles(ctx, r)
	}
	for file := range p.Commit.Edits {
		if strings.HasPrefix(file, p.Layout.File("fluxstrap-")) {
			r.own[file] = true
		}
	}
	if edits := r.rewrite().edits; len(edits) > 0 {
		return p.buildWith(ctx, p.Commit.Edits, edits)
	}
	return nil
}

// buildWith builds the repository again, with the generated files and a rewrite over them.
func (p *planner) buildWith(ctx context.Context, generated, rewritten gitrepo.Edits) error {
	folder := p.Layout.Edit(p.Commit.Base)
	folder.Set(generated)
	folder.Set(rewritten)
	return p.build(ctx, folder)
}

// rewriteFiles adds the edits to the commit that move the cluster's files to the new release's APIs.
//
// One pass is not enough: a converted patch can make a Kustomization read more files, and a shared file can force
// the files of another cluster to follow. Each pass only adds files, so the passes end.
func (p *planner) rewriteFiles(ctx context.Context, r *rewriter) error {
	generated, before := p.Commit.Edits, p.Tree
	r.include(before)
	if len(r.rewrite().edits) > 0 {
		var err error
		r.neighbours, err = p.findNeighbours(ctx)
		if err != nil {
			return err
		}
	}
	var applied gitrepo.Edits
	result := r.rewrite()
	for !maps.EqualFunc(result.edits, applied, bytes.Equal) {
		applied = result.edits
		if err := p.buildWith(ctx, generated, applied); err != nil || p.Tree == nil {
			return err
		}
		r.include(p.Tree)
		if err := p.rebuildNeighbours(ctx, r.neighbours, applied); err != nil {
			return err
		}
		result = r.rewrite()
	}
	maps.DeleteFunc(result.converted, func(file string, _ []string) bool { return p.Commit.Edits[file] == nil })
	p.Upgrade.Rewritten = result.converted
	p.Upgrade.Revived = p.revivedFields(before)

	// A patch that selects the old version does not match in a gotk-sync.yaml that is generated again.
	regenerated := func(o scan.Object) bool { return generated[o.File] != nil }
	changed := changedObjects(before, p.Tree, regenerated)
	for _, n := range r.neighbours {
		changed = append(changed, n.changed...)
	}
	if result.refused == nil {
		result.refused = append(r.lostFields(p.Built()), changed...)
	}
	p.refuseRewrite(result)
	return nil
}

func (p *planner) refuseRewrite(result rewritten) {
	if result.refused != nil {
		p.note(finding.BuildAPIVersions.Failf("some files cannot be converted safely for Flux %s", p.Components.Version).
			With(result.refused...).Fixf("change these lines yourself, push, and run again"))
	}
	if result.shared != nil {
		p.note(finding.BuildAPIVersions.
			Failf("Flux %s needs newer API versions in files that other clusters also use", p.Components.Version).
			With(result.shared...).
			Fixf("upgrade those clusters first, to a release that serves both versions: " +
				"--version 2.6.4, or 2.7.5 for the image automation kinds"))
	}
}

// revivedFields lists the converted fields that the installed Flux ignores: it stores a version that lacks them.
func (p *planner) revivedFields(before *scan.Result) (lines []string) {
	installed := apisOf(p.Installed.Objects)
	for _, b := range before.Builds() {
		for _, o := range b.Objects {
			for _, field := range installed.Ignores(o.Unstructured) {
				lines = append(lines, fmt.Sprintf("%s: %s of %s", o.File, field, ssautils.FmtUnstructured(o.Unstructured)))
			}
		}
	}
	return lines
}

func apisOf(objects []*unstructured.Unstructured) upgrade.APIs {
	return upgrade.APIsOf(kube.AllAs[apiextensionsv1.CustomResourceDefinition](objects, "CustomResourceDefinition"))
}

// changedObjects lists what a rewrite changes besides API versions and converted fields.
// Only Flux's own kinds can change: a patch may select them by a version that the rewrite did not recognise.
func changedObjects(before, after *scan.Result, skip func(scan.Object) bool) (lines []string) {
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
		objects := map[string]*unstructured.Unstructured{}
		for _, o := range now.Objects {
			objects[object.UnstructuredToObjMetadata(o.Unstructured).String()] = o.Unstructured
		}
		for _, o := range old.Objects {
			if now.Err != nil || skip(o) || !strings.HasSuffix(o.GroupVersionKind().Group, ".fluxcd.io") {
				continue
			}
			next := objects[object.UnstructuredToObjMetadata(o.Unstructured).String()]
			if next == nil || !upgrade.SameMeaning(o.Unstructured, next) {
				lines = append(lines, fmt.Sprintf("%s: %s would change, because a patch depends on its old API version",
					o.File, ssautils.FmtUnstructured(o.Unstructured)))
			}
		}
	}
	return lines
}
