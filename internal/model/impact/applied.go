package impact

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// applied is a Cluster that contains the objects of one commit, and what Kubernetes makes of them.
type applied struct {
	*index
	objects map[object.ObjMetadata]*unstructured.Unstructured
	all     []*unstructured.Unstructured
	// copies has each object as each of its Kustomizations applies it.
	copies      map[ownedID]*unstructured.Unstructured
	inventories map[object.ObjMetadata]map[object.ObjMetadata]string
	members     map[object.ObjMetadata]members
	// doubtful are the objects that the real cluster may lack, or have with other marks.
	doubtful map[object.ObjMetadata]bool
	releases []Release
	// brought are the Kustomizations that a chart or a ResourceSet brings, and those below them.
	brought []*kustomizev1.Kustomization
}

type ownedID struct{ owner, id object.ObjMetadata }

// Apply returns the cluster that Flux would make of a State. It lets Predict compare two commits.
func Apply(s State) Before {
	a := &applied{
		index:       newIndex(s),
		objects:     map[object.ObjMetadata]*unstructured.Unstructured{},
		copies:      map[ownedID]*unstructured.Unstructured{},
		inventories: map[object.ObjMetadata]map[object.ObjMetadata]string{},
		members:     map[object.ObjMetadata]members{},
		doubtful:    map[object.ObjMetadata]bool{},
	}
	before := Before{Cluster: a, Flux: s.Flux, Instance: s.Instance, imagined: a}
	operatorRuns := appliesInstance(s.Result, a.charts())
	stale := staleKustomizations(s.Builds())
	for _, b := range s.Builds() {
		if b.EarlierCommit != "" {
			b.Objects = withoutMoved(b.Objects, s.Builds())
		}
		a.applyBuild(b, operatorRuns)
		ks := b.Kustomization
		if stale[b.Ref()] {
			ks = a.unprotected(ks)
		}
		before.Kustomizations = append(before.Kustomizations, ks)
	}
	for i := 0; i < len(a.brought); i++ { // The list grows while it is read.
		if ks := a.brought[i]; a.inventories[kustomizationID(ks.Namespace, ks.Name)] == nil {
			b := a.buildOfBrought(ks)
			a.applyBuild(b, false)
			a.noteKustomizations(b.Objects)
			before.Kustomizations = append(before.Kustomizations, ks)
		}
	}
	if s.Instance != nil {
		a.addFlux()
	}
	for _, o := range a.all { // the range does not include the new claims
		if o.GroupVersionKind().GroupKind() == statefulSetKind {
			a.addClaims(o)
		}
	}
	before.Releases = a.releases
	return before
}

// withoutMoved leaves out the objects that a working Kustomization has taken over from one that no longer builds.
func withoutMoved(objects []scan.Object, builds []scan.Build) []scan.Object {
	isTaken := map[scan.Ref]bool{}
	for _, b := range builds {
		for _, o := range b.Objects {
			if b.EarlierCommit == "" && !b.Kustomization.Spec.Suspend && !kube.IsIgnoredByFlux(o.Unstructured) {
				isTaken[o.Ref()] = true
			}
		}
	}
	return kube.Where(objects, func(o scan.Object) bool { return !isTaken[o.Ref()] })
}

// staleKustomizations returns those that Flux does not update, so that the cluster may have an earlier spec.
func staleKustomizations(builds []scan.Build) map[scan.Ref]bool {
	stale := map[scan.Ref]bool{}
	for _, b := range builds {
		for _, o := range kube.Where(b.Objects, scan.IsKustomization) {
			if kube.IsIgnoredByFlux(o.Unstructured) || b.Kustomization.Spec.Suspend && o.Ref() != b.Ref() {
				stale[o.Ref()] = true
			}
		}
	}
	return stale
}

// unprotected returns a Kustomization as it was before someone set the fields that keep its objects.
func (a *applied) unprotected(ks *kustomizev1.Kustomization) *kustomizev1.Kustomization {
	if ks.Spec.Prune && !ks.Spec.Suspend && ks.GetDeletionPolicy() != kustomizev1.DeletionPolicyOrphan {
		return ks
	}
	for id := range a.inventories[kustomizationID(ks.Namespace, ks.Name)] {
		a.doubtful[id] = true
	}
	ks = ks.DeepCopy()
	ks.Spec.Prune, ks.Spec.Suspend, ks.Spec.DeletionPolicy = true, false, ""
	return ks
}

func (a *applied) applyBuild(b scan.Build, operatorRuns bool) {
	owner := b.Ref().ID()
	inventory := map[object.ObjMetadata]string{}
	a.inventories[owner] = inventory
	for _, o := range slices.Concat(b.Objects, a.partsOf(b.Kustomization, b)) {
		if cannotExist(o) {
			continue
		}
		live := withOwnMetadata(o.Unstructured)
		live.SetLabels(labels.Merge(live.GetLabels(), ownerLabels(owner)))
		if a.definitions[live.GroupVersionKind().GroupKind()] != nil && !a.definitions.IsNamespaced(o) {
			live.SetNamespace("")
		}
		id := object.UnstructuredToObjMetadata(live)
		if kube.IsIgnoredByFlux(live) {
			if flux.ForgetsSkippedObjects(a.Flux) {
				continue
			}
			// The object may be older than its marks, and then they have never reached it.
			withoutMarks(live)
			a.doubtful[id] = true
		}
		if b.Kustomization.Spec.Suspend && HasPruneDisabled(live) { // the mark may be newer than the suspension
			withoutMarks(live)
			a.doubtful[id] = true
		}
		if operatorRuns && isPartOfFlux(a.Result, o) {
			// The Flux Operator has taken these over, and marks them so that kustomize-controller leaves them.
			marks := labels.Set{ssaKey: kustomizev1.IgnoreValue, pruneKey: kustomizev1.DisabledValue}
			live.SetAnnotations(labels.Merge(live.GetAnnotations(), marks))
		}
		inventory[id], a.copies[ownedID{owner, id}] = live.GroupVersionKind().Version, live
		o.Unstructured = live
		a.add(o)
	}
}

// cannotExist reports whether the API server rejects the name of a claim, a volume or a Namespace.
func cannotExist(o scan.Object) bool {
	kind := o.GroupVersionKind().GroupKind()
	return slices.Contains([]schema.GroupKind{claimKind, volumeKind, namespaceKind}, kind) &&
		!o.Encrypted && !scan.IsPlaceholder(o.GetName()) && len(validation.IsDNS1123Subdomain(o.GetName())) > 0
}

// withOwnMetadata returns a copy that shares everything but its metadata.
func withOwnMetadata(o *unstructured.Unstructured) *unstructured.Unstructured {
	fields := maps.Clone(o.Object)
	fields["metadata"] = runtime.DeepCopyJSONValue(fields["metadata"])
	return &unstructured.Unstructured{Object: fields}
}

func withoutMarks(o *unstructured.Unstructured) {
	isMark := func(key, _ string) bool { return key == pruneKey || key == reconcileKey || key == ssaKey }
	ownLabels, annotations := o.GetLabels(), o.GetAnnotations()
	maps.DeleteFunc(ownLabels, isMark)
	maps.DeleteFunc(annotations, isMark)
	o.SetLabels(ownLabels)
	o.SetAnnotations(annotations)
}

// withoutKeep returns the members of a release whose post-renderers may never have run.
func withoutKeep(m members) members {
	objects := slices.Clone(m.manifests)
	for i, o := range objects {
		objects[i].Unstructured = withOwnMetadata(o.Unstructured)
		unstructured.RemoveNestedField(objects[i].Object, "metadata", "annotations", helmPolicyKey)
	}
	return newMembers(objects, false)
}

// add creates an object, and what it applies in turn. Of two copies, the first one stands for the live object.
func (a *applied) add(o scan.Object) {
	id := o.Ref().ID()
	if a.objects[id] != nil {
		return
	}
	a.objects[id] = o.Unstructured
	if !isPart(o) {
		a.all = append(a.all, o.Unstructured)
	}
	switch id.GroupKind {
	case helmReleaseKind:
		a.members[id] = a.releaseMembers(o)
		if isSuspended(o.Unstructured) && addsKeep(o) {
			a.members[id] = withoutKeep(a.members[id])
		}
		a.releases = append(a.releases, Release{o, a.chartOf(o)})
	case resourceSetKind:
		a.members[id] = setMembers(o, a.definitions)
	}
	a.noteKustomizations(a.members[id].manifests)
	for _, member := range a.members[id].manifests {
		a.add(member)
	}
}

func (a *applied) noteKustomizations(objects []scan.Object) {
	for _, o := range kube.Where(objects, scan.IsKustomization) {
		a.brought = append(a.brought, specIn(o.Unstructured))
	}
}

// buildOfBrought returns the build that the scan has made if it had the Kustomization in Options.Live.
func (a *applied) buildOfBrought(ks *kustomizev1.Kustomization) scan.Build {
	for _, b := range slices.Concat(a.Live, a.FromLive) {
		if b.Ref().ID() == kustomizationID(ks.Namespace, ks.Name) && scan.SameBuild(b.Kustomization, ks) {
			return b
		}
	}
	return scan.Build{Kustomization: ks, SourceUnknown: true}
}

// addFlux creates the CRDs and the root Kustomization, which the Flux Operator applies.
func (a *applied) addFlux() {
	for _, kind := range flux.Kinds() {
		if slices.Contains(a.Instance.Components(), kind.Owner) && kind.In(a.Flux) {
			crd := kube.New(crdKind.WithVersion("v1"), "", kind.CRD())
			crd.Object["spec"] = map[string]any{"group": kind.Group, "names": map[string]any{"kind": kind.Kind}}
			a.add(scan.Object{Unstructured: crd})
		}
	}
	root := a.Root.Kustomization
	a.add(scan.Object{Unstructured: kube.New(kustomizationKind.WithVersion("v1"), root.Namespace, root.Name)})
}

// addClaims creates the claims for the pods of a StatefulSet.
func (a *applied) addClaims(set *unstructured.Unstructured) {
	for _, name := range claimsOf(set) {
		claim := kube.New(claimKind.WithVersion("v1"), set.GetNamespace(), name)
		id := object.UnstructuredToObjMetadata(claim)
		if declared := a.objects[id]; declared != nil {
			claim = withOwnMetadata(declared)
			a.all[slices.Index(a.all, declared)] = claim
		} else {
			a.all, a.doubtful[id] = append(a.all, claim), true // its pod may never have started
		}
		a.objects[id] = claim
		if HoldsData(statefulSetKind, set) {
			claim.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "apps/v1", Kind: set.GetKind(), Name: set.GetName()}})
		}
	}
}

// mayRunDeleteHooks reports whether the uninstall of a release runs something whose effect is not known.
func (a *applied) mayRunDeleteHooks(hr scan.Object) bool {
	disabled, _, _ := unstructured.NestedBool(hr.Object, "spec", "uninstall", "disableHooks")
	r := a.renderingOf(hr)
	return !disabled && (r == nil && keepsEverything(hr) || r != nil && r.HasDeleteHooks)
}

// appliesInstance reports whether a tree contains a FluxInstance, or a release of the chart that makes one.
func appliesInstance(tree *scan.Result, charts map[scan.Ref]scan.Chart) bool {
	return slices.ContainsFunc(tree.Builds(), func(b scan.Build) bool {
		return b.Kustomization.Spec.KubeConfig == nil && slices.ContainsFunc(b.Objects, func(o scan.Object) bool {
			return operator.IsInstance(o.Unstructured) || charts[o.Ref()].Name == operator.InstanceChart
		})
	})
}

func isPartOfFlux(tree *scan.Result, o scan.Object) bool {
	return path.Base(o.File) == render.ComponentsFile || o.Ref() == tree.Root.Ref() || o.Ref() == tree.SourceRef()
}

// Object implements Cluster.
func (a *applied) Object(
	_ context.Context, kind schema.GroupVersionKind, namespace, name string,
) (*unstructured.Unstructured, error) {
	id := object.ObjMetadata{GroupKind: kind.GroupKind(), Namespace: namespace, Name: name}
	if crds := a.definitions[id.GroupKind]; crds != nil && crds[0].Field("spec.scope") == "Cluster" {
		id.Namespace = ""
	}
	return a.objects[id], nil
}

// InNamespace implements Cluster.
func (a *applied) InNamespace(_ context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	elsewhere := func(o *unstructured.Unstructured) bool { return namespace != "" && o.GetNamespace() != namespace }
	return slices.DeleteFunc(slices.Clone(a.all), elsewhere), nil
}

// OfKind implements Cluster.
func (a *applied) OfKind(_ context.Context, crd *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	kind := definedKind(crd)
	other := func(o *unstructured.Unstructured) bool { return o.GroupVersionKind().GroupKind() != kind }
	return slices.DeleteFunc(slices.Clone(a.all), other), nil
}
