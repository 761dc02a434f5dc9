package impact

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/fluxcd/cli-utils/pkg/object"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// consequences returns a cause for each object that the deletion of parent takes along.
// It runs for many candidates at once, and changes only its own.
func (p *prediction) consequences(ctx context.Context, parent *candidate) (causes []*cause) {
	kind := parent.ID.GroupKind
	if parent.Object == nil && kind != kustomizationKind && kind != namespaceKind {
		return nil
	}
	var contained []*unstructured.Unstructured
	var err error
	switch kind {
	case partKind:
		return nil
	case kustomizationKind:
		causes = p.finalizerCauses(parent)
	case helmReleaseKind:
		causes, err = p.uninstallCauses(ctx, parent)
	case resourceSetKind:
		causes, err = p.resourceSetCauses(ctx, parent)
	case instanceKind:
		if !isDisabled(parent.Object) {
			parent.Takes = "Flux, its CRDs and every object of their kinds"
		}
	case claimKind:
		causes = p.volumeCauses(ctx, parent)
	case namespaceKind:
		contained, err = p.list(ctx, parent.ID.Name)
	case crdKind:
		contained, err = p.before.OfKind(ctx, parent.Object)
	}
	for _, live := range contained {
		causes = append(causes, &cause{kind: Contained, parent: parent, possible: always, certain: always, live: live})
	}
	dependents, dependentsErr := p.dependentCauses(ctx, parent)
	parent.Unread = cmp.Or(parent.Unread, err, dependentsErr)
	return append(causes, dependents...)
}

// list reads the objects of a namespace once.
func (f *facts) list(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	type listing = func() ([]*unstructured.Unstructured, error)
	read, _ := f.listings.LoadOrStore(namespace, sync.OnceValues(func() ([]*unstructured.Unstructured, error) {
		return f.before.InNamespace(ctx, namespace)
	}))
	return read.(listing)()
}

// whole reads all of a candidate, since a list contains only the metadata of its objects.
func (p *prediction) whole(ctx context.Context, c *candidate) (*unstructured.Unstructured, error) {
	return p.before.Object(ctx, c.Object.GroupVersionKind(), c.ID.Namespace, c.ID.Name)
}

func (p *prediction) finalizerCauses(parent *candidate) []*cause {
	k := p.kustomizations[parent.ID]
	if k == nil || !slices.ContainsFunc(k.specs, (*spec).deletesInventory) {
		return nil
	}
	if k.live != nil && k.live.Spec.KubeConfig != nil && k.live.Status.Inventory != nil {
		parent.Data, parent.Takes = true, "its objects in another cluster"
	}
	possible := func(live *unstructured.Unstructured) bool { return p.mayDelete(k, live) }
	certain := func(live *unstructured.Unstructured) bool { return p.alwaysFinalizes(k) && p.staysDeletable(k, live) }
	var causes []*cause
	for _, e := range k.inventoryAfter(k.specs) {
		causes = append(causes, &cause{entry: e, kind: Finalized, parent: parent, possible: possible, certain: certain})
	}
	return causes
}

// dependentCauses returns a cause for each object that the garbage collector deletes when its owner is gone.
func (p *prediction) dependentCauses(ctx context.Context, owner *candidate) ([]*cause, error) {
	kind := owner.ID.GroupKind
	switch {
	case owner.Object == nil, owner.main.kind == Retargeted:
		return nil, nil
	case owner.main.kind == Contained && owner.main.parent.ID.GroupKind == namespaceKind:
		return nil, nil // its dependents are in that Namespace too
	case owner.ID.Namespace == "" && scan.IsBuiltIn(kind.Group):
		return nil, nil // these own nothing that Flux applies, and the search would list every object of the cluster
	}
	objects, err := p.list(ctx, owner.ID.Namespace)
	if _, ofFlux := flux.KindOf(kind); ofFlux || scan.IsBuiltIn(kind.Group) && kind != statefulSetKind {
		err = nil // these do not own data, so a user who may not list every kind needs no warning
	}
	isOwner := func(ref metav1.OwnerReference) bool {
		return ref.UID == owner.Object.GetUID() && ref.Kind == kind.Kind && ref.Name == owner.ID.Name
	}
	// The collector waits until the last owner is gone.
	possible := func(live *unstructured.Unstructured) bool { return !slices.Contains(p.ownersOf(live), nil) }
	certain := func(live *unstructured.Unstructured) bool {
		// A new owner with the same name may adopt the object first.
		return owner.main.kind != Uninstalled && !p.after.has(owner.ID) &&
			all(p.ownersOf(live), func(c *candidate) bool { return c.Certain })
	}
	var causes []*cause
	for _, live := range objects {
		if slices.ContainsFunc(live.GetOwnerReferences(), isOwner) {
			causes = append(causes, &cause{kind: OwnerDeleted, parent: owner, live: live, possible: possible, certain: certain})
		}
	}
	return causes, err
}

// ownersOf has nil for an owner that is not deleted.
func (p *prediction) ownersOf(live *unstructured.Unstructured) (owners []*candidate) {
	for _, ref := range live.GetOwnerReferences() {
		id := object.ObjMetadata{
			GroupKind: schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), Name: ref.Name,
		}
		clusterWide := p.byID[id]
		id.Namespace = live.GetNamespace()
		owners = append(owners, cmp.Or(p.byID[id], clusterWide))
	}
	return owners
}

// volumeCauses notes what happens to the data of a claim, and returns a cause for a volume that is deleted with it.
// What cannot be read stays unsaid: the claim counts as data in any case.
func (p *prediction) volumeCauses(ctx context.Context, parent *candidate) []*cause {
	live, _ := p.whole(ctx, parent)
	if live == nil {
		return nil
	}
	claim := scan.Object{Unstructured: live}
	var volume, class *unstructured.Unstructured
	if name := claim.Field("spec.volumeName"); name != "" {
		volume, _ = p.before.Object(ctx, volumeKind.WithVersion("v1"), "", name)
	} else if name := claim.Field("spec.storageClassName"); name != "" && p.before.imagined != nil {
		class, _ = p.before.Object(ctx, storageClassKind.WithVersion("v1"), "", name)
	}
	var subject, policy string
	switch {
	case volume != nil:
		subject = "its volume " + volume.GetName()
		policy = cmp.Or(scan.Object{Unstructured: volume}.Field("spec.persistentVolumeReclaimPolicy"), "Retain")
	case class != nil:
		subject = "its storage class " + class.GetName()
		policy = cmp.Or(scan.Object{Unstructured: class}.Field("reclaimPolicy"), "Delete")
	default:
		return nil
	}
	outcome := "the data is destroyed"
	if policy == "Retain" {
		outcome = "the data stays on the volume"
	}
	parent.Volume = fmt.Sprintf("%s has the reclaim policy %s, so %s", subject, policy, outcome)
	if volume == nil || policy != "Delete" {
		return nil
	}
	return []*cause{{kind: Reclaimed, parent: parent, live: volume, possible: always, certain: never}} // it needs its driver
}
