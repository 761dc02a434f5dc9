package impact

import (
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

const unrendered = "its templates, which cannot be rendered from the files"

// setMembers returns what a ResourceSet applies.
func setMembers(set scan.Object, definitions scan.Definitions) members {
	owner := set.Ref().ID()
	rendered, complete := operator.RenderResourceSet(set.Unstructured)
	var objects []scan.Object
	for _, o := range rendered {
		member := scan.Object{Unstructured: o, File: set.File, Encrypted: set.Encrypted}
		if definitions[o.GroupVersionKind().GroupKind()] != nil && !definitions.IsNamespaced(member) {
			o.SetNamespace("")
		}
		objects = append(objects, member)
	}
	if !complete {
		objects = append(objects, partsOfSet(set)...)
	}
	common, _, _ := unstructured.NestedStringMap(set.Object, "spec", "commonMetadata", "annotations")
	for _, o := range objects {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{setNameKey: owner.Name, setNamespaceKey: owner.Namespace}))
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), common))
	}
	return newMembers(objects, complete && !set.Encrypted)
}

// partsOfSet stands for the objects of a ResourceSet that cannot be rendered. It has one part for each input and
// each kind with data in the templates, so that the loss of either is seen.
func partsOfSet(set scan.Object) []scan.Object {
	owner := set.Ref().ID()
	parts := []scan.Object{newPart(owner, unrendered, set.Object["spec"], false)}
	for _, kind := range operator.KindsInTemplates(set.Unstructured) {
		if !kindHoldsData(kind) && kind != helmReleaseKind && kind != kustomizationKind {
			continue
		}
		for _, input := range operator.InputsOf(set.Unstructured) {
			parts = append(parts, newPart(owner, fmt.Sprintf("the %s objects for %s", kind.Kind, input), nil, true))
		}
	}
	return parts
}

// appliedBySet returns what a ResourceSet has applied.
func (p *prediction) appliedBySet(live *unstructured.Unstructured) (members, error) {
	if a := p.before.imagined; a != nil {
		return a.members[object.UnstructuredToObjMetadata(live)], nil
	}
	objects, err := inventoryOf(live)
	return newMembers(objects, true), err
}

func (p *prediction) resourceSetEffects(ctx context.Context, u update) []*cause {
	was, err := p.appliedBySet(u.live)
	now := setMembers(u.manifest, p.after.definitions)
	if p.before.imagined == nil && (err != nil || !now.exact) {
		if !kube.Contains(u.live.Object["spec"], u.manifest.Object["spec"]) {
			p.Unknown = append(p.Unknown, Unknown{u.id(), unrendered})
		}
		return nil
	}
	// One that is suspended is resumed one day.
	was.exact = was.exact && !isDisabled(u.manifest.Unstructured) && !isDisabled(u.live) && !hasDependencies(u.manifest)
	forcesAll := isForced(u.manifest.Unstructured, operator.ForceAnnotation)
	return p.memberEffects(ctx, u, was, now, memberRule{
		leaves: Pruned, deletes: deletableBySet(u.id()),
		force: func(o *unstructured.Unstructured) bool { return forcesAll || isForced(o, operator.ForceAnnotation) },
	})
}

func hasDependencies(o scan.Object) bool {
	dependencies, _, _ := unstructured.NestedSlice(o.Object, "spec", "dependsOn")
	return len(dependencies) > 0
}

func deletableBySet(set object.ObjMetadata) func(*unstructured.Unstructured) bool {
	return func(live *unstructured.Unstructured) bool {
		owner := live.GetLabels()
		return owner[setNameKey] == set.Name && owner[setNamespaceKey] == set.Namespace && isDeletableByOperator(live)
	}
}

// resourceSetCauses returns a cause for each object that a deleted ResourceSet has applied.
func (p *prediction) resourceSetCauses(ctx context.Context, parent *candidate) (causes []*cause, err error) {
	live, err := p.whole(ctx, parent)
	if live == nil {
		parent.Data = err != nil
		return nil, err
	}
	if isDisabled(live) && len(p.next[parent.ID]) == 0 {
		return nil, nil
	}
	applied, err := p.appliedBySet(live)
	deletable := deletableBySet(parent.ID)
	// It may get an update before it is deleted, which can add or remove a mark.
	marked := func(member *unstructured.Unstructured, withMark bool) bool {
		return slices.ContainsFunc(p.next[parent.ID], func(next members) bool {
			manifest := next.find(object.UnstructuredToObjMetadata(member))
			return manifest != nil && isDeletableByOperator(manifest) != withMark
		})
	}
	possible := func(member *unstructured.Unstructured) bool { return deletable(member) || marked(member, false) }
	certain := func(member *unstructured.Unstructured) bool {
		account := scan.Object{Unstructured: live}.Field("spec.serviceAccountName")
		return applied.exact && deletable(member) && !marked(member, true) && !isDisabled(live) &&
			!p.mayLoseAccount(parent.ID.Namespace, account) && !p.after.has(object.UnstructuredToObjMetadata(member))
	}
	for _, o := range applied.manifests {
		e := entry{o.Ref().ID(), o.GroupVersionKind().Version}
		causes = append(causes, &cause{entry: e, kind: Finalized, parent: parent, possible: possible, certain: certain})
	}
	return causes, err
}
