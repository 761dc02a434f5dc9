package impact

import (
	"path"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// A tree contains every Kustomization that exists or can be created.
type tree struct {
	*facts
	kustomizations map[object.ObjMetadata]*kustomization
	specs          []*spec // of all Kustomizations
	root           *spec
	builds         map[object.ObjMetadata][]scan.Build
	releases       map[object.ObjMetadata]Release
	// appliers has the Kustomizations that apply each object now.
	appliers map[object.ObjMetadata][]*kustomization
	// rejected has the Kustomizations, HelmReleases and ResourceSets whose apply may fail on an immutable field.
	rejected map[object.ObjMetadata]bool
	// resumed treats every Kustomization as not suspended.
	resumed bool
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

func newTree(f *facts, resumed bool) *tree {
	t := &tree{
		facts: f, resumed: resumed,
		kustomizations: map[object.ObjMetadata]*kustomization{}, builds: map[object.ObjMetadata][]scan.Build{},
		releases: map[object.ObjMetadata]Release{}, appliers: map[object.ObjMetadata][]*kustomization{},
		rejected: map[object.ObjMetadata]bool{},
	}
	for _, build := range f.after.AllBuilds() {
		t.builds[build.Ref().ID()] = append(t.builds[build.Ref().ID()], build)
	}
	for _, r := range f.before.Releases {
		t.releases[r.Ref().ID()] = r
	}
	for _, ks := range f.before.Kustomizations {
		t.addLive(ks)
	}
	// The root needs no parent, because an install applies its spec. It does not resume a suspended root.
	wanted := f.after.Root.Kustomization
	root := t.named(wanted.Namespace, wanted.Name)
	t.root = root.live
	if root.live == nil || !root.live.Spec.Suspend {
		t.root = t.addSpec(root, wanted)
		root.getsNewSpec = t.root != root.live
	}
	for i := 0; i < len(t.specs); i++ { // The list grows while it is read.
		for _, manifest := range t.specs[i].manifests {
			if scan.IsKustomization(manifest) {
				t.addChild(t.specs[i], manifest.Unstructured)
			}
		}
	}
	return t
}

func (t *tree) addLive(ks *kustomizev1.Kustomization) {
	k := t.named(ks.Namespace, ks.Name)
	k.live = t.addSpec(k, ks)
	switch {
	case t.before.imagined != nil:
		k.inventory = t.before.imagined.inventories[k.id]
	case ks.Status.Inventory != nil && ks.Spec.KubeConfig == nil:
		for _, ref := range ks.Status.Inventory.Entries {
			id, err := object.ParseObjMetadata(ref.ID)
			if err == nil { // Flux cannot delete an entry that it cannot parse.
				k.inventory[id] = ref.Version
			}
		}
	}
	// The inventory of one that is suspended or fails may list objects that have a new owner.
	if t.before.imagined != nil || !ks.Spec.Suspend && kube.IsReady(ks.Status.Conditions) {
		for id := range k.inventory {
			t.appliers[id] = append(t.appliers[id], k)
		}
	}
}

// specIn reads a Kustomization. If it cannot, nothing is known about its spec, so that may prune anything.
func specIn(manifest *unstructured.Unstructured) *kustomizev1.Kustomization {
	ks, err := kube.As[kustomizev1.Kustomization](manifest)
	if err != nil {
		ks = &kustomizev1.Kustomization{Spec: kustomizev1.KustomizationSpec{Prune: true}}
		ks.Namespace, ks.Name = manifest.GetNamespace(), manifest.GetName()
	}
	return ks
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
	ks := specIn(manifest)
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
	imagined := t.before.imagined != nil
	s.needsMissingObject = len(build.Missing) > 0 && !imagined
	if !s.stopped {
		objects := build.Objects
		if imagined {
			objects = slices.Concat(objects, t.after.partsOf(ks, build))
		}
		s.contents = newContents(objects, imagined)
		s.partial, s.hashesUnknown = s.partial || build.Partial, build.UsesSOPS && !imagined
		s.incomplete = s.partial || build.Unknown != "" && (!imagined || ks.Spec.KubeConfig != nil)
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
	if s.stopped || s.Spec.KubeConfig != nil && id.GroupKind != partKind || s.sourceUnknown && s.keepsNames() {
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
	if s.Spec.Suspend {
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
		a.Spec.Force == b.Spec.Force &&
		a.Spec.Suspend == b.Spec.Suspend &&
		a.GetDeletionPolicy() == b.GetDeletionPolicy() &&
		a.Spec.ServiceAccountName == b.Spec.ServiceAccountName &&
		equality.Semantic.DeepEqual(a.Spec.DependsOn, b.Spec.DependsOn)
}
