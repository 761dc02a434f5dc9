package impact

import (
	"context"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// members are the objects that a HelmRelease or a ResourceSet applies.
type members struct {
	contents
	// exact is false if the real objects may be others. unknown is true if not even some of them are known.
	exact, unknown bool
}

func newMembers(objects []scan.Object, exact bool) members {
	m := members{contents: newContents(objects, true), exact: exact}
	m.unknown = !exact && all(objects, isPart)
	return m
}

// A memberRule is how a HelmRelease or a ResourceSet treats its members.
type memberRule struct {
	// leaves is the cause for an object that the owner no longer applies.
	leaves Cause
	// deletes reports whether the owner may delete an object that it no longer applies.
	deletes func(live *unstructured.Unstructured) bool
	force   func(manifest *unstructured.Unstructured) bool
}

// memberEffects returns what follows when an update takes its object from one set of members to another.
func (p *prediction) memberEffects(ctx context.Context, u update, was, now members, rule memberRule) (causes []*cause) {
	owner := u.id()
	p.next[owner] = append(p.next[owner], now)
	if now.unknown && !was.unknown {
		p.Unknown = append(p.Unknown, Unknown{owner, now.manifests[0].GetName()})
	}
	through := append(slices.Clone(u.through), owner)
	happens := func() bool { return u.happens() && was.exact && now.exact && p.byID[owner] == nil }

	var updates []update
	for _, manifest := range now.manifests {
		if force := rule.force(manifest.Unstructured); p.mayHaveEffect(manifest, force) || scan.IsKustomization(manifest) {
			updates = append(updates, update{manifest: manifest, spec: u.spec, through: through, force: force, happens: happens})
		}
	}
	for _, member := range p.withLiveObjects(ctx, updates) {
		member.force = member.force || rule.force(member.live)
		causes = append(causes, p.effectsOf(ctx, member)...)
	}
	certain := func(live *unstructured.Unstructured) bool {
		return happens() && !p.rejected[owner] && !p.after.has(object.UnstructuredToObjMetadata(live))
	}
	for _, o := range was.manifests {
		id := o.Ref().ID()
		if now.find(id) == nil && (!now.unknown || isPart(o)) {
			causes = append(causes, &cause{
				entry: entry{id, o.GroupVersionKind().Version}, kind: rule.leaves, pruner: u.spec, through: through,
				possible: rule.deletes, certain: certain,
			})
		}
	}
	return causes
}

// inventoryOf returns the objects in the inventory of a HelmRelease or a ResourceSet, with nothing but their names.
func inventoryOf(live *unstructured.Unstructured) (objects []scan.Object, err error) {
	owner, err := kube.As[struct {
		Status struct {
			Inventory *helmv2.ResourceInventory `json:"inventory"`
		} `json:"status"`
	}](live)
	if err != nil || owner.Status.Inventory == nil {
		return nil, err
	}
	for _, ref := range owner.Status.Inventory.Entries {
		id, err := object.ParseObjMetadata(ref.ID)
		if err != nil {
			return nil, err
		}
		objects = append(objects,
			scan.Object{Unstructured: kube.New(id.GroupKind.WithVersion(ref.Version), id.Namespace, id.Name)})
	}
	return objects, nil
}
