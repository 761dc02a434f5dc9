package impact

import (
	"path"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// A tree contains every Kustomization that exists or can be created.
type tree struct {
	kustomizations map[object.ObjMetadata]*kustomization
	specs          []*spec // of all Kustomizations
	builds         map[object.ObjMetadata][]scan.Build
	// resumed treats every Kustomization as not suspended. For imagined, see Before.
	resumed, imagined bool
}

type kustomization struct {
	id        object.ObjMetadata
	inventory map[object.ObjMetadata]string // the API version of each object that it manages in this cluster
	live      *spec                         // nil if it does not exist yet
	specs     []*spec                       // the live spec, and each one that it can receive
	parents   []*kustomization              // those that can apply a spec to it
	guarantees
}

// A spec is one state in which a Kustomization can reconcile the new commit.
type spec struct {
	*kustomizev1.Kustomization
	contents
	owner    *kustomization
	children map[*kustomization]*spec // the specs that it applies to Kustomizations
	// stopped is true if it is suspended or its build fails.
	stopped bool
	// needsMissingObject is true if a Secret or ConfigMap that it refers to does not exist.
	needsMissingObject bool
	sourceUnknown      bool
}

func newTree(before Before, after *scan.Result, resumed bool) *tree {
	t := &tree{
		kustomizations: map[object.ObjMetadata]*kustomization{}, builds: map[object.ObjMetadata][]scan.Build{},
		resumed: resumed, imagined: before.imagined,
	}
	for _, build := range after.AllBuilds() {
		id := kustomizationID(build.Kustomization.Namespace, build.Kustomization.Name)
		t.builds[id] = append(t.builds[id], build)
	}
	for _, ks := range before.Kustomizations {
		k := t.named(ks.Namespace, ks.Name)
		k.live = t.addSpec(k, ks)
		if ks.Status.Inventory == nil || ks.Spec.KubeConfig != nil {
			continue
		}
		for _, ref := range ks.Status.Inventory.Entries {
			id, err := object.ParseObjMetadata(ref.ID)
			if err == nil { // Flux cannot delete an entry that it cannot parse.
				k.inventory[id] = ref.Version
			}
		}
	}
	// The root needs no parent, because an install applies its spec. It does not resume a suspended root.
	root := t.named(after.Root.Kustomization.Namespace, after.Root.Kustomization.Name)
	if root.live == nil || !root.live.Spec.Suspend {
		root.getsNewSpec = t.addSpec(root, after.Root.Kustomization) != root.live
	}
	for i := 0; i < len(t.specs); i++ { // The list grows while it is read.
		for _, manifest := range t.specs[i].manifests {
			if manifest.GroupVersionKind().GroupKind() == kustomizationKind {
				t.addChild(t.specs[i], manifest)
			}
		}
	}
	return t
}

func kustomizationID(namespace, name string) object.ObjMetadata {
	return object.ObjMetadata{GroupKind: kustomizationKind, Namespace: namespace, Name: name}
}

func (t *tree) named(namespace, name string) *kustomization {
	id := kustomizationID(namespace, name)
	if t.kustomizations[id] == nil {
		t.kustomizations[id] = &kustomization{id: id, inventory: map[object.ObjMetadata]string{}}
	}
	return t.kustomizations[id]
}

// addChild records the spec that a parent applies to a Kustomization.
func (t *tree) addChild(parent *spec, manifest *unstructured.Unstructured) {
	k := t.named(manifest.GetNamespace(), manifest.GetName())
	ks := &kustomizev1.Kustomization{}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, ks) != nil {
		// Nothing is known about this spec, so it may prune anything.
		ks = &kustomizev1.Kustomization{Spec: kustomizev1.KustomizationSpec{Prune: true}}
	}
	if k.live != nil {
		marks := &unstructured.Unstructured{}
		marks.SetLabels(k.live.Labels)
		marks.SetAnnotations(k.live.Annotations)
		if !isUpdated(marks, manifest) {
			return
		}
		ks.Spec.Suspend = isSuspendedAfter(k.live, k.live.Spec.Suspend, manifest)
	}
	parent.children[k] = t.addSpec(k, ks)
	if !slices.Contains(k.parents, parent.owner) {
		k.parents = append(k.parents, parent.owner)
	}
}

// addSpec adds a spec to a Kustomization, unless it has one with the same effect.
func (t *tree) addSpec(k *kustomization, ks *kustomizev1.Kustomization) *spec {
	if t.resumed && ks.Spec.Suspend {
		ks = ks.DeepCopy()
		ks.Spec.Suspend = false
	}
	for _, known := range k.specs {
		if sameEffect(known.Kustomization, ks) {
			return known
		}
	}
	build := t.buildOf(k, ks)
	s := &spec{Kustomization: ks, owner: k, children: map[*kustomization]*spec{}}
	s.stopped = ks.Spec.Suspend || build.Err != nil
	s.needsMissingObject = len(build.Missing) > 0 && !t.imagined
	if !s.stopped {
		s.contents = newContents(build)
		s.incomplete = s.partial || build.Unknown != "" && (!t.imagined || ks.Spec.KubeConfig != nil)
	}
	s.sourceUnknown = build.SourceUnknown
	k.specs = append(k.specs, s)
	t.specs = append(t.specs, s)
	return s
}

// buildOf returns the scan's build for a spec. One that could read its source is preferred.
func (t *tree) buildOf(k *kustomization, ks *kustomizev1.Kustomization) scan.Build {
	for _, build := range t.builds[k.id] {
		if !build.SourceUnknown && scan.SameBuild(build.Kustomization, ks) {
			return build
		}
	}
	return scan.Build{Unknown: "its files are not available", SourceUnknown: true, Partial: true}
}

// mayDrop reports whether a reconciliation with this spec can take an object out of the inventory.
func (s *spec) mayDrop(id object.ObjMetadata) bool {
	if s.stopped || s.Spec.KubeConfig != nil || s.sourceUnknown && s.keepsNames() {
		return false
	}
	return s.find(id) == nil
}

// keepsNames reports whether a spec reads the same files as the live spec, and names their objects in the same way.
func (s *spec) keepsNames() bool {
	live := s.owner.live
	return live != nil &&
		scan.SourceOf(s.Kustomization) == scan.SourceOf(live.Kustomization) &&
		path.Join("/", s.Spec.Path) == path.Join("/", live.Spec.Path) &&
		slices.Equal(s.Spec.Components, live.Spec.Components) &&
		s.Spec.TargetNamespace == live.Spec.TargetNamespace &&
		s.Spec.NamePrefix == live.Spec.NamePrefix &&
		s.Spec.NameSuffix == live.Spec.NameSuffix
}

// deletesInventory reports whether the finalizer deletes the inventory if the Kustomization has this spec.
func (s *spec) deletesInventory() bool {
	if s.Spec.Suspend || s.Spec.KubeConfig != nil {
		return false
	}
	switch s.GetDeletionPolicy() {
	case kustomizev1.DeletionPolicyMirrorPrune:
		return s.Spec.Prune
	case kustomizev1.DeletionPolicyDelete, kustomizev1.DeletionPolicyWaitForTermination:
		return true
	default:
		return false
	}
}

func sameEffect(a, b *kustomizev1.Kustomization) bool {
	return scan.SameBuild(a, b) &&
		a.Spec.Prune == b.Spec.Prune &&
		a.Spec.Suspend == b.Spec.Suspend &&
		a.GetDeletionPolicy() == b.GetDeletionPolicy() &&
		a.Spec.ServiceAccountName == b.Spec.ServiceAccountName &&
		equality.Semantic.DeepEqual(a.Spec.DependsOn, b.Spec.DependsOn)
}
