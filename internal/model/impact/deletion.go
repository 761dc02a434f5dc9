package impact

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Cause is a way in which an object is deleted.
type Cause string

// The causes.
const (
	// Pruned is an object that leaves a Kustomization, a ResourceSet or a FluxInstance.
	Pruned Cause = "pruned"
	// Finalized is an object whose Kustomization or ResourceSet is deleted.
	Finalized Cause = "finalized"
	// Contained is an object whose Namespace or CRD is deleted.
	Contained Cause = "contained"
	// Retargeted is a HelmRelease that stays while its release is uninstalled. Uninstalled is an object of a release.
	Retargeted  Cause = "retargeted"
	Uninstalled Cause = "uninstalled"
	// HelmUpgrade is an object that leaves the chart of a release.
	HelmUpgrade Cause = "helm-upgrade"
	// HelmHook is an object that Helm deletes, to run it as a hook again.
	HelmHook Cause = "helm-hook"
	// Recreated is an object that is applied with force, and whose update the API server rejects.
	Recreated Cause = "recreated"
	// OwnerDeleted is an object that the garbage collector deletes, because of its owner references.
	OwnerDeleted Cause = "owner-deleted"
	// ScaledDown is a claim of a StatefulSet that has whenScaled: Delete.
	ScaledDown Cause = "scaled-down"
	// Reclaimed is the volume of a deleted claim.
	Reclaimed Cause = "reclaimed"
	// PartRemoved is an object that stays, and that stops applying a part whose objects are not known.
	PartRemoved Cause = "part-removed"
)

// Way is one of the ways in which an object can be deleted.
type Way struct {
	Cause Cause
	// From is the object that deletes it, or whose deletion takes it along.
	From object.ObjMetadata
}

// Deletion is an object that will or may be deleted.
type Deletion struct {
	ID object.ObjMetadata
	// Object is the live object, or only its metadata. It is nil if it could not be read.
	Object *unstructured.Unstructured
	// Certain is false if the object may also survive.
	Certain bool
	// Data says that the deletion can destroy data, other than that of the objects which have their own Deletion.
	Data bool

	// Cause is that of the way which Via describes. Detail is what changes, for Retargeted and Recreated.
	Cause  Cause
	Detail string
	// By is the Kustomization whose reconciliation starts the deletion.
	By object.ObjMetadata
	// Via lists the objects that pass the deletion on, outermost first. It is empty if By does it directly.
	Via []object.ObjMetadata
	// Ways has the last step of every way, and Follows every object on any of them.
	Ways    []Way
	Follows []object.ObjMetadata

	// Takes describes what is deleted with the object, and has no Deletion because it is not known.
	Takes string
	// Volume says what happens to the volume of a claim, if that is known.
	Volume string
	// Unseen says that the object may just be in a part of a build that could not be read.
	Unseen bool
	// Unread is set if the object, or what it contains, could not be read.
	Unread error
}

// Stays reports whether only what the object applies is deleted.
func (d Deletion) Stays() bool { return d.Cause == Retargeted || d.Cause == PartRemoved }

// Explain says in one line why an object is deleted.
func (d Deletion) Explain() string {
	name := ssautils.FmtObjMetadata(d.ID)
	if d.Unread != nil {
		name += fmt.Sprintf(" (which could not be read in full: %v)", d.Unread)
	}
	if d.Stays() {
		return name + ": " + d.Reason()
	}
	return name + " " + d.Reason()
}

// Reason is Explain without the object's name.
func (d Deletion) Reason() string {
	verb, last := "is", d.By
	if !d.Certain {
		verb = "may be"
	}
	if len(d.Via) > 0 {
		last = d.Via[len(d.Via)-1]
	}
	from := ssautils.FmtObjMetadata(last)
	var text string
	switch d.Cause {
	case PartRemoved:
		return "it no longer applies " + d.Takes + ", so objects that are not known may be deleted"
	case Retargeted:
		text = fmt.Sprintf("its release %s uninstalled, because %s", verb, d.Detail)
	case Pruned:
		text = fmt.Sprintf("%s pruned by %s", verb, from)
	case HelmUpgrade:
		text = fmt.Sprintf("%s deleted by the upgrade of %s", verb, from)
	case HelmHook:
		text = fmt.Sprintf("%s deleted and created again, because it is a hook of each upgrade of %s", verb, from)
	case Recreated:
		text = fmt.Sprintf("%s deleted and created again, because %s cannot be changed, and %s applies it with force",
			verb, d.Detail, from)
	case ScaledDown:
		text = fmt.Sprintf("%s deleted, because %s is scaled down and has whenScaled: Delete", verb, from)
	default:
		text = fmt.Sprintf("%s deleted together with %s", verb, from)
	}
	if d.Takes != "" {
		text += "; that may also delete " + d.Takes
	}
	if d.Volume != "" {
		text += "; " + d.Volume
	}
	return text
}

// Rejection is an update that the API server rejects, and for which Flux does not create the object again.
type Rejection struct {
	scan.Object
	Field string
	// By is the Kustomization, HelmRelease or ResourceSet that fails because of it.
	By object.ObjMetadata
}

// Unknown is a change whose effect cannot be seen, and that may delete objects.
type Unknown struct {
	In object.ObjMetadata
	// What is the part that changes.
	What string
}

func (u Unknown) String() string { return ssautils.FmtObjMetadata(u.In) + ": " + u.What }

// rank puts the kinds whose loss is most serious first.
func rank(id object.ObjMetadata) int {
	first := []schema.GroupKind{namespaceKind, claimKind, volumeKind, crdKind, helmReleaseKind}
	position := slices.Index(first, id.GroupKind)
	if position < 0 {
		return len(first)
	}
	return position
}

func compareIDs(a, b object.ObjMetadata) int {
	return cmp.Or(
		cmp.Compare(a.GroupKind.Kind, b.GroupKind.Kind),
		cmp.Compare(a.GroupKind.Group, b.GroupKind.Group),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Name, b.Name),
	)
}
