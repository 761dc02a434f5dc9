package rules

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Duplicates finds objects that two Kustomizations apply. If one of them drops the object, Flux may delete it. If
// their manifests differ, each also undoes the work of the other.
func (Catalog) Duplicates() Rule {
	return Rule{IDs: []finding.ID{finding.BuildDuplicate}, Needs: Tree, Run: duplicates}
}

func duplicates(p *Pass) (findings finding.List) {
	type claim struct {
		scan.Object
		by scan.Build
	}
	var ids []object.ObjMetadata
	claims := map[object.ObjMetadata][]claim{}
	for _, b := range p.Tree.Builds() {
		for _, o := range b.Objects {
			if !o.Ref().IsKnown() || kube.IsIgnoredByFlux(o.Unstructured) || p.Suspended[b.Ref()] {
				continue
			}
			id := object.UnstructuredToObjMetadata(o.Unstructured)
			claims[id] = append(claims[id], claim{o, b})
			if len(claims[id]) == 2 {
				ids = append(ids, id)
			}
		}
	}
	const fix = "annotate every copy with kustomize.toolkit.fluxcd.io/prune: disabled, and then keep only one of them"
	shared := finding.BuildDuplicate.Warnf("").Fixf(fix)
	for _, id := range ids {
		first, second := claims[id][0], claims[id][1]
		differs := slices.IndexFunc(claims[id], func(c claim) bool { return conflict(first.Object, c.Object) })
		if differs > 0 {
			second = claims[id][differs]
		}
		at := p.Field(second.Object, "metadata.name")
		text := fmt.Sprintf("%s: %s (%s) and %s (%s)",
			ssautils.FmtObjMetadata(id), first.by.Ref(), first.File, second.by.Ref(), second.File)
		if more := len(claims[id]) - 2; more > 0 {
			text += fmt.Sprintf(", and %d more", more)
		}
		oneBuild := first.by.Ref() == second.by.Ref() // variables can give two of its objects the same name
		switch {
		case oneBuild && differs > 0:
			findings = append(findings, p.Report(second.by, at, Shared, finding.BuildDuplicate.
				Newf("%s contains two different versions of %s", first.by.Ref(), nameOf(first.Object)).
				With("in "+first.File+" and "+second.File).Fixf("rename or remove one of them")))
		case oneBuild && len(claims[id]) == 2:
		case differs > 0:
			findings = append(findings, p.Report(second.by, at, Shared, finding.BuildDuplicate.
				Newf("two Kustomizations apply different versions of %s, and overwrite each other",
					nameOf(first.Object)).With(text).Fixf(fix)))
		case shared.Details == nil:
			shared = shared.With(text).At(at.File, at.Line)
		default:
			shared = shared.With(text)
		}
	}
	if shared.Details == nil {
		return findings
	}
	shared.Summary = "two Kustomizations apply the same object, and either of them can delete it"
	shared.Details = first(p, 10, shared.Details)
	return append(findings, shared)
}

// conflict reports whether two manifests of one object certainly differ in more than their metadata.
func conflict(a, b scan.Object) bool {
	createOnly := map[string]string{"kustomize.toolkit.fluxcd.io/ssa": kustomizev1.IfNotPresentValue}
	var contents [2]map[string]any
	for i, o := range []scan.Object{a, b} {
		if o.Encrypted || ssautils.AnyInMetadata(o.Unstructured, createOnly) {
			return false
		}
		contents[i] = kube.AsFluxApplies(o.Unstructured).Object
		delete(contents[i], "metadata")
		delete(contents[i], "apiVersion")
	}
	return !reflect.DeepEqual(contents[0], contents[1])
}
