package impact

import (
	"cmp"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// markCertain finds the candidates that every order deletes. One certain fact can lead to another, so each
// loop repeats until it learns nothing new.
func (p *prediction) markCertain() {
	for learned := len(p.candidates) > 0; learned; {
		learned = false
		for _, s := range p.specs {
			before := s.owner.guarantees
			p.updateGuarantees(s.owner)
			learned = learned || s.owner.guarantees != before
		}
	}
	for learned := true; learned; {
		learned = false
		for _, target := range p.candidates {
			if target.Certain {
				continue
			}
			i := slices.IndexFunc(target.causes, p.isCertain)
			if i >= 0 {
				target.Certain, target.main = true, target.causes[i]
				learned = true
			}
		}
	}
}

func (p *prediction) isCertain(c *cause) bool {
	exists := c.live != nil && (p.before.imagined == nil || !p.before.imagined.doubtful[c.id])
	return exists && (c.parent == nil || c.parent.Certain) && c.certain(c.live)
}

// guarantees are what is true of a Kustomization in every order.
type guarantees struct {
	getsNewSpec  bool
	reconciles   bool // unless it is deleted first
	becomesReady bool
}

func (p *prediction) updateGuarantees(k *kustomization) {
	// With two parents, the one that applies last decides.
	if len(k.parents) == 1 && k.parents[0].becomesReady && !k.getsNewSpec {
		k.getsNewSpec = all(k.parents[0].finalSpecs(), func(parent *spec) bool {
			return parent.children[k] != nil && parent.children[k] != k.live
		})
	}
	exists := k.live != nil || k.getsNewSpec
	k.reconciles = exists && all(k.finalSpecs(), p.canApply)
	k.becomesReady = k.reconciles && !p.mayBeDeletedFirst(k)
}

// finalSpecs returns the specs that a Kustomization can have in the end.
func (k *kustomization) finalSpecs() []*spec {
	if k.getsNewSpec && k.live != nil {
		return k.specs[1:] // The live spec is the first.
	}
	return k.specs
}

// canApply reports whether nothing that is known can keep a spec from being applied. Flux prunes only after that.
func (p *prediction) canApply(s *spec) bool {
	from := scan.SourceOf(s.Kustomization)
	kind := schema.GroupKind{Group: sourcev1.GroupVersion.Group, Kind: from.Kind}
	source := p.byID[object.ObjMetadata{GroupKind: kind, Namespace: from.Namespace, Name: from.Name}]
	if s.stopped || s.needsMissingObject || p.rejected[s.owner.id] || source.mayGoBefore(s) {
		return false
	}
	for _, ref := range s.Spec.DependsOn {
		dependency := p.kustomizations[kustomizationID(cmp.Or(ref.Namespace, s.Namespace), ref.Name)]
		if dependency == nil || !dependency.becomesReady {
			return false
		}
	}
	return all(s.manifests, func(manifest scan.Object) bool {
		namespace := p.byID[object.ObjMetadata{GroupKind: namespaceKind, Name: manifest.GetNamespace()}]
		crd := p.crds[manifest.GroupVersionKind().GroupKind()]
		return !namespace.mayGoBefore(s) && !crd.mayGoBefore(s)
	})
}

// mayGoBefore reports whether an object can be deleted before a spec reconciles. That is not so if only the
// spec's own pruning leads to the deletion. A nil candidate is an object that is not deleted.
func (c *candidate) mayGoBefore(s *spec) bool {
	if c == nil {
		return false
	}
	_, pruners := c.origins()
	return slices.ContainsFunc(pruners, func(pruner *spec) bool { return pruner != s })
}

// origins returns every candidate whose deletion can take this one along, and every spec that can start that.
func (c *candidate) origins() (parents []*candidate, pruners []*spec) {
	chain := []*candidate{c}
	for i := 0; i < len(chain); i++ {
		for _, cause := range chain[i].causes {
			if cause.pruner != nil {
				pruners = append(pruners, cause.pruner)
			}
			if cause.parent != nil && !slices.Contains(chain, cause.parent) {
				chain = append(chain, cause.parent)
			}
		}
	}
	return chain[1:], pruners
}

func (p *prediction) mayBeDeletedFirst(k *kustomization) bool {
	return slices.ContainsFunc(k.finalSpecs(), p.byID[k.id].mayGoBefore)
}

// alwaysPrunes reports whether a Kustomization deletes an object that leaves its build, in every order.
func (p *prediction) alwaysPrunes(k *kustomization, live *unstructured.Unstructured) bool {
	id := object.UnstructuredToObjMetadata(live)
	dropped := all(k.finalSpecs(), func(s *spec) bool { return s.mayDrop(id) && !s.incomplete })
	if !dropped || !k.reconciles || !p.staysDeletable(k, live) {
		return false
	}
	return !p.mayBeDeletedFirst(k) || p.alwaysFinalizes(k)
}

// alwaysFinalizes reports whether a deleted Kustomization deletes its inventory, whichever spec it has by then.
func (p *prediction) alwaysFinalizes(k *kustomization) bool {
	return p.crds[kustomizationKind] == nil && all(k.specs, func(s *spec) bool {
		return s.deletesInventory() && !p.mayLoseAccount(s.Namespace, s.Spec.ServiceAccountName)
	})
}

// mayLoseAccount reports whether a ServiceAccount can be deleted. A finalizer that needs it then deletes nothing.
func (p *prediction) mayLoseAccount(namespace, name string) bool {
	return p.byID[object.ObjMetadata{GroupKind: accountKind, Namespace: namespace, Name: name}] != nil
}

// staysDeletable reports whether a Kustomization can delete an object now, and no reconciliation can change that.
func (p *prediction) staysDeletable(k *kustomization, live *unstructured.Unstructured) bool {
	id := object.UnstructuredToObjMetadata(live)
	_, inInventory := k.inventory[id]
	// A ResourceSet that takes an object over removes its owner labels.
	hasOneOwner := !p.isShared(id) && !p.after.members()[id]
	return inInventory && hasOneOwner && p.isDeletableBy(k, live) && all(p.specs, func(s *spec) bool {
		manifest := s.update(live)
		if s.owner != k {
			return manifest == nil && !s.mayTakeOverAnything()
		}
		forgets := !s.Spec.Prune && s.mayDrop(id)
		protects := manifest != nil && HasPruneDisabled(manifest)
		return !forgets && !protects
	})
}

// mayTakeOverAnything reports whether a spec starts to apply objects that are not known, as after a rename.
func (s *spec) mayTakeOverAnything() bool {
	return s.incomplete && s.Spec.KubeConfig == nil && !s.keepsNames()
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
