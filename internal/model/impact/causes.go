package impact

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
)

// A cause is one way in which an object can be deleted. Either pruner or parent is set.
type cause struct {
	entry
	kind   Cause
	detail string
	pruner *spec      // the reconciliation with this spec deletes the object
	parent *candidate // the deletion of this object takes it along
	// through lists the objects that the pruner updates, and that then delete this one. The outermost is first.
	through []object.ObjMetadata

	// possible reports whether the live object is deleted in at least one order.
	possible func(live *unstructured.Unstructured) bool
	// certain reports whether it is deleted in every order, given that parent is. Call it only when all
	// candidates have been found.
	certain func(live *unstructured.Unstructured) bool

	live   *unstructured.Unstructured
	unread error
}

func always(*unstructured.Unstructured) bool { return true }
func never(*unstructured.Unstructured) bool  { return false }

func (c *cause) way() Way {
	switch {
	case c.parent != nil:
		return Way{c.kind, c.parent.ID}
	case len(c.through) > 0:
		return Way{c.kind, c.through[len(c.through)-1]}
	}
	return Way{c.kind, c.pruner.owner.id}
}

func (p *prediction) read(ctx context.Context, c *cause) {
	if c.live == nil {
		c.live, c.unread = p.before.Object(ctx, c.id.GroupKind.WithVersion(c.version), c.id.Namespace, c.id.Name)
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
			target = &candidate{Deletion: Deletion{ID: c.id, Unread: c.unread}, main: c}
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
		possible := func(live *unstructured.Unstructured) bool { return p.mayDelete(k, live) }
		certain := func(live *unstructured.Unstructured) bool { return p.alwaysPrunes(k, live) }
		for _, e := range k.inventoryAfter(earlier) {
			if s.mayDrop(e.id) {
				causes = append(causes, &cause{entry: e, kind: Pruned, pruner: s, possible: possible, certain: certain})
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
			id := manifest.Ref().ID()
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
func (p *prediction) mayDelete(k *kustomization, live *unstructured.Unstructured) bool {
	if p.isDeletableBy(k, p.appliedLastBy(k, live)) {
		return true
	}
	if HasPruneDisabled(live) && survivesApply(live, pruneKey) {
		return false
	}
	return slices.ContainsFunc(k.specs, func(s *spec) bool {
		manifest := s.update(live)
		return manifest != nil && !HasPruneDisabled(manifest)
	})
}

// appliedLastBy returns an object that several Kustomizations apply, as it is when this one has applied it last.
// The same field manager applies every copy, so each replaces the owner labels and the marks of the others.
func (p *prediction) appliedLastBy(k *kustomization, live *unstructured.Unstructured) *unstructured.Unstructured {
	id := object.UnstructuredToObjMetadata(live)
	switch {
	case !p.isShared(id) || !slices.Contains(p.appliers[id], k) || ownerOf(live) == k.id:
		return live
	case p.before.imagined != nil:
		return p.before.imagined.copies[ownedID{k.id, id}]
	case isIgnored(live), HasPruneDisabled(live) && survivesApply(live, pruneKey):
		return live
	}
	unmarked := &unstructured.Unstructured{} // the commit with its copy is not known
	unmarked.SetLabels(ownerLabels(k.id))
	return unmarked
}

func (p *prediction) isShared(id object.ObjMetadata) bool { return len(p.appliers[id]) > 1 }

// isDeletableBy reports whether an object's owner labels and marks let a Kustomization delete it.
func (p *prediction) isDeletableBy(k *kustomization, live *unstructured.Unstructured) bool {
	marks := map[string]string{pruneKey: kustomizev1.DisabledValue, reconcileKey: kustomizev1.DisabledValue}
	if flux.Has(p.before.Flux, flux.IgnoreStopsPruning) {
		marks[ssaKey] = kustomizev1.IgnoreValue
	}
	return ownerOf(live) == k.id && !ssautils.AnyInMetadata(live, marks)
}

// instanceCauses returns a cause for each object that the Flux Operator prunes after an edit of its FluxInstance.
func (p *prediction) instanceCauses() (causes []*cause) {
	was, now := p.before.Instance, p.after.Instance
	if was == nil || now == nil || now.Suspended() && was.Suspended() {
		return nil
	}
	prune := func(id object.ObjMetadata) {
		causes = append(causes, &cause{
			entry: entry{id, "v1"}, kind: Pruned, pruner: p.root, through: []object.ObjMetadata{instanceID(was)},
			possible: isDeletableByOperator, certain: never, // the commit with the edit may not be applied
		})
	}
	for _, kind := range flux.Kinds() {
		if slices.Contains(flux.Without(was.Components(), now.Components()), kind.Owner) {
			prune(object.ObjMetadata{GroupKind: crdKind, Name: kind.CRD()})
		}
	}
	if was.Spec.Sync.URL != "" && (now.Spec.Sync.URL == "" || was.SyncName() != now.SyncName()) {
		prune(kustomizationID(was.Namespace, was.SyncName()))
	}
	return causes
}

func instanceID(i *operator.Instance) object.ObjMetadata {
	return object.ObjMetadata{GroupKind: instanceKind, Namespace: i.Namespace, Name: operator.InstanceName}
}
