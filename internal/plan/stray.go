package plan

import (
	"context"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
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
		protects := strings.HasPrefix(field, verifyField) && kube.HasVerified(source)
		if wasInGit || !sharesFields && !protects {
			fields = append(fields, field)
		}
	}
	return fields
}

// StraySource returns the root's source if it has fields that Git lacks, and else nil.
func (p *Plan) StraySource() *Object {
	if i := slices.IndexFunc(p.Objects, func(o *Object) bool { return o.Strays != nil }); i >= 0 {
		return p.Objects[i]
	}
	return nil
}

// RemovesFromSource reports whether a field, such as "spec.verify", is one that an install removes from the source.
func (p *Plan) RemovesFromSource(field string) bool {
	source := p.StraySource()
	return source != nil && slices.Contains(source.Strays, field)
}

// changesArtifact reports whether the run removes a field that decides which files the source has.
func changesArtifact(p *Plan) bool {
	source := p.StraySource()
	return p.Installs() && source != nil && slices.ContainsFunc(source.Strays, func(field string) bool {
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
func comparePinnedSource(ctx context.Context, r *run, p *Plan) (differing []*Object, err error) {
	if p.Source == nil || p.Root == nil || render.Pin(p.Source) == "" || r.state.Repo.Head.Err != nil {
		return nil, nil
	}
	in := desire.InputsOf(&p.Desired, r.state, r.Cluster)
	in.RootOnly = true
	tree, err := model.Load(ctx, p.Base,
		model.Root{Kustomization: p.Root, Source: p.Source, Version: p.Components.Version}, in)
	if err != nil {
		return nil, err
	}
	for _, built := range kube.Where(tree.Root.Objects, p.IsFlux) {
		o := &Object{Unstructured: built.Unstructured, Action: Change}
		if !isSource(o) {
			continue
		}
		o.Live, o.Err = r.Cluster.Object(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
		o.Strays = strayFields(o.Live, o.Unstructured, p.Root)
		if o.Strays != nil {
			differing = append(differing, o)
		}
	}
	return differing, nil
}
