package impact

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A cause is one way in which an object can be deleted. Either pruner or parent is set.
type cause struct {
	entry
	pruner *spec      // the object leaves the build of this spec
	parent *candidate // the deletion of this object takes it along
	// retarget is set if the object stays in the pruner's build. It is then a HelmRelease, and this is its change.
	retarget string

	// possible reports whether the live object is deleted in at least one order.
	possible func(live *unstructured.Unstructured) bool
	// certain reports whether it is deleted in every order, given that parent is. Call it only when all
	// candidates have been found.
	certain func(live *unstructured.Unstructured) bool

	live   *unstructured.Unstructured
	unread error
}

func always(*unstructured.Unstructured) bool { return true }

func (p *prediction) read(ctx context.Context, c *cause) {
	if c.live == nil {
		c.live, c.unread = p.cluster.Object(ctx, c.id.GroupKind.WithVersion(c.version), c.id.Namespace, c.id.Name)
	}
}

// record adds each possible cause to its candidate, and returns the candidates that are new.
func (p *prediction) record(causes []*cause) []*candidate {
	known := len(p.candidates)
	for _, c := range causes {
		switch {
		case c.live != nil && !c.possible(c.live):
			continue
		case c.live != nil:
			c.id = object.UnstructuredToObjMetadata(c.live)
		case c.unread == nil && p.kustomizations[c.id] == nil:
			// The object does not exist. A Kustomization still counts: it can be created, take objects
			// over, and then be deleted with them.
			continue
		}
		target := p.byID[c.id]
		if target == nil {
			target = &candidate{Deletion: Deletion{ID: c.id, Via: c.via(), Retarget: c.retarget, Unread: c.unread}}
			p.byID[c.id] = target
			p.candidates = append(p.candidates, target)
		}
		target.Object = cmp.Or(target.Object, c.live)
		target.causes = append(target.causes, c)
		if c.id.GroupKind == crdKind && c.live != nil {
			p.crds[definedKind(c.live)] = target
		}
	}
	return p.candidates[known:]
}

func (c *cause) via() []object.ObjMetadata {
	if c.parent == nil {
		return nil
	}
	return append(slices.Clone(c.parent.Via), c.parent.ID)
}

// pruneCauses returns a cause for each object that leaves the build of a spec that prunes.
func (p *prediction) pruneCauses() []*cause {
	var causes []*cause
	for _, s := range p.specs {
		if !s.Spec.Prune {
			continue
		}
		k := s.owner
		earlier := k.specs
		if s == k.live {
			earlier = nil
		}
		for _, e := range k.inventoryAfter(earlier) {
			if s.mayDrop(e.id) {
				certain := func(live *unstructured.Unstructured) bool { return p.alwaysPrunes(k, live) }
				causes = append(causes, &cause{entry: e, pruner: s, possible: k.mayDelete, certain: certain})
			}
		}
	}
	return causes
}

// inventoryAfter returns the entries that the inventory can contain after reconciliations with some specs.
func (k *kustomization) inventoryAfter(specs []*spec) []entry {
	versions := maps.Clone(k.inventory)
	for _, s := range specs {
		for _, manifest := range s.manifests {
			id := object.UnstructuredToObjMetadata(manifest)
			if versions[id] == "" && versions[nameKey(id)] == "" {
				versions[id] = manifest.GroupVersionKind().Version
			}
		}
	}
	var entries []entry
	for _, id := range slices.SortedFunc(maps.Keys(versions), compareIDs) {
		entries = append(entries, entry{id, versions[id]})
	}
	return entries
}

// mayDelete reports whether an object's labels and marks allow its deletion, now or after one more reconciliation.
func (k *kustomization) mayDelete(live *unstructured.Unstructured) bool {
	if isDeletableBy(k, live) {
		return true
	}
	if hasPruneDisabled(live) && survivesApply(live, pruneKey) {
		return false
	}
	return slices.ContainsFunc(k.specs, func(s *spec) bool {
		manifest := s.update(live)
		return manifest != nil && !hasPruneDisabled(manifest)
	})
}

// consequences returns a cause for each object that the deletion of parent takes along.
func (p *prediction) consequences(ctx context.Context, parent *candidate) []*cause {
	var causes []*cause
	var contained []*unstructured.Unstructured
	var err error
	kind := parent.ID.GroupKind
	switch {
	case kind == kustomizationKind:
		causes = p.finalizerCauses(parent)
	case kind == helmReleaseKind && parent.Object != nil:
		causes, err = p.uninstallCauses(ctx, parent)
	case kind == namespaceKind:
		contained, err = p.cluster.InNamespace(ctx, parent.ID.Name)
	case kind == crdKind && parent.Object != nil:
		contained, err = p.cluster.OfKind(ctx, parent.Object)
	}
	parent.Unread = cmp.Or(parent.Unread, err)
	for _, live := range contained {
		causes = append(causes, &cause{parent: parent, possible: always, certain: always, live: live})
	}
	return causes
}

func (p *prediction) finalizerCauses(parent *candidate) []*cause {
	k := p.kustomizations[parent.ID]
	if k == nil || !slices.ContainsFunc(k.specs, (*spec).deletesInventory) {
		return nil
	}
	certain := func(live *unstructured.Unstructured) bool { return p.alwaysFinalizes(k) && p.staysDeletable(k, live) }
	var causes []*cause
	for _, e := range k.inventoryAfter(k.specs) {
		causes = append(causes, &cause{entry: e, parent: parent, possible: k.mayDelete, certain: certain})
	}
	return causes
}
