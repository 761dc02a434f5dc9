package plan

import (
	"context"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

const verifyField = "spec.verify"

// strayFields lists the fields of the live root source that Git does not have, and that a run removes.
// Flux cannot remove one that another field manager owns, or that keeps it from fetching the commit without it.
func strayFields(live, wanted *unstructured.Unstructured, root *kustomizev1.Kustomization) (fields []string) {
	if live == nil || kube.IsIgnoredByFlux(live) || kube.IsIgnoredByFlux(wanted) {
		return nil
	}
	merge := map[string]string{"kustomize.toolkit.fluxcd.io/ssa": kustomizev1.MergeValue}
	sharesFields := ssautils.AnyInMetadata(wanted, merge) || root.Spec.Ignore != nil
	source, _ := kube.As[kube.Source](live) // nil has verified nothing
	for _, field := range kube.StrayFields(live, wanted) {
		managers := kube.ManagersOf(live, strings.Split(field, ".")...)
		wasInGit := slices.Contains(managers, flux.Kustomize) || slices.Contains(managers, kube.ApplyManager)
		protects := strings.HasPrefix(field, verifyField) && HasVerified(source)
		if wasInGit || !sharesFields && !protects {
			fields = append(fields, field)
		}
	}
	return fields
}

// StraySource returns the root's source if it has fields that Git lacks, and else nil.
func (b *Build) StraySource() *Object {
	if i := slices.IndexFunc(b.Objects, func(o *Object) bool { return o.Strays != nil }); i >= 0 {
		return b.Objects[i]
	}
	return nil
}

// RemovesFromSource reports whether a field, such as "spec.verify", is one that an install removes from the source.
func (b *Build) RemovesFromSource(field string) bool {
	source := b.StraySource()
	return source != nil && slices.Contains(source.Strays, field)
}

// changesArtifact reports whether the run removes a field that decides which files the source has.
func (b *Build) changesArtifact() bool {
	source := b.StraySource()
	return b.Rendered && source != nil && slices.ContainsFunc(source.Strays, func(field string) bool {
		return strings.HasPrefix(field, "spec.ref") ||
			slices.Contains([]string{"spec.ignore", "spec.include", "spec.recurseSubmodules"}, field)
	})
}

// removeStrays follows the apply of the source, which leaves the fields of other field managers in place.
func removeStrays(source *Object) step.Step {
	if source == nil {
		return step.Step{}
	}
	return step.RemoveFields(source.Unstructured, source.Strays)
}

// comparePinnedSource finds a pin that the branch no longer has. The other objects are not compared,
// because a pinned cluster is meant to differ from the branch.
func (p *planner) comparePinnedSource(ctx context.Context) error {
	if p.Source == nil || p.Root == nil || render.Pin(p.Source) == "" || p.state.Repo.Head.Err != nil {
		return nil
	}
	options := p.scanOptions(p.Source, p.Root)
	options.RootOnly = true
	tree, err := p.scan(ctx, p.Commit.Base, options)
	if err != nil {
		return err
	}
	for _, built := range where(tree.Root.Objects, p.isFlux) {
		o := &Object{Unstructured: built.Unstructured, Action: Change}
		if !isSource(o) {
			continue
		}
		o.Live, o.Err = p.read.Object(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
		o.Strays = strayFields(o.Live, o.Unstructured, p.Root)
		if o.Strays != nil {
			p.Objects = append(p.Objects, o)
		}
	}
	return nil
}
