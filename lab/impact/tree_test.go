package impact_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

const (
	// treesPerSource keeps each artifact small, because every reconciliation unpacks a whole artifact.
	treesPerSource = 8

	kindKustomization = "Kustomization"
	kindNamespace     = "Namespace"
	kindCRD           = "CustomResourceDefinition"
	kindWidget        = "Widget"
	kindClaim         = "PersistentVolumeClaim"
	kindRelease       = "HelmRelease"
	kindSet           = "ResourceSet"
	kindStatefulSet   = "StatefulSet"

	// inOwner is the folder of an item that a chart or a ResourceSet contains.
	inOwner = "(its owner)"

	pruneDisabled = "kustomize.toolkit.fluxcd.io/prune: disabled"
	ifNotPresent  = "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent"
)

// An item is one object of a tree.
type item struct {
	kind, namespace, name string
	// folder contains the item's file. It is empty if the item is not in Git.
	folder     string
	annotation string
	// secondFolder has another copy, without the annotation. owner is set if the folder is inOwner.
	secondFolder string
	owner        *item
	// ownerReference is set for an item that is not in Git.
	ownerReference *item

	// class is the storage class of a claim. The two after it are fields in the spec of a StatefulSet and a HelmRelease.
	class                    string
	replicas                 int
	retention, target, chart string

	// Only a Kustomization has these.
	path, deletionPolicy, dependsOn string
	prune, suspend, force           bool
	// source is empty for the source of the tree.
	source string
}

// A tree is a root Kustomization and all that follows from it. It shares no object with another tree.
type tree struct {
	random *rand.Rand
	// name starts the name of each of its objects.
	name   string
	source string
	root   *item
	items  []*item
	// folders lists the folders that exist, even if no item is in them.
	folders []string
	// otherFiles contains broken manifests and ignore rules, by their path in the tree's folder.
	otherFiles map[string]string
	// history tells a reader of a failure what was done to the tree.
	history []string
	names   int
	// allInGit says that the cluster has nothing but what the files describe, so that check can predict it too.
	allInGit bool
}

func newTree(seed int) *tree {
	t := &tree{
		random:     rand.New(rand.NewPCG(uint64(seed), 1)),
		name:       fmt.Sprintf("t%03d", seed),
		source:     fmt.Sprintf("source%03d", seed/treesPerSource),
		otherFiles: map[string]string{},
	}
	t.allInGit = seed%2 == 0
	t.root = t.addKustomization("", "default")
	if t.chance(30) {
		t.root.folder = t.root.path
	}
	for range 1 + t.random.IntN(4) {
		switch {
		case t.chance(12) && !t.allInGit:
			t.addKustomization("", "default")
		case t.chance(50):
			t.addKustomization(t.folders[len(t.folders)-1], t.anyNamespace())
		default:
			t.addKustomization(pick(t, t.folders), "default")
		}
	}
	if shared := t.inGit(kindNamespace); shared != nil && t.chance(30) {
		shared.secondFolder = pick(t, t.where(func(i *item) bool { return i.kind == kindKustomization })).path
	}
	if t.allInGit {
		return t
	}
	for _, namespace := range t.ofKind(kindNamespace) {
		t.add("ConfigMap", namespace.name, "")
	}
	if owner := t.inGit("ConfigMap", kindWidget); owner != nil {
		t.add(kindClaim, owner.namespace, "").ownerReference = owner
	}
	if len(t.ofKind(kindCRD)) > 0 {
		t.add(kindWidget, t.anyNamespace(), "")
	}
	return t
}

// addKustomization adds a Kustomization and fills its folder. An object needs only objects of its own folder or
// an earlier one, so Flux can always apply the whole tree.
func (t *tree) addKustomization(folder, namespace string) *item {
	earlier := t.ofKind(kindKustomization)
	k := t.add(kindKustomization, namespace, folder)
	k.path = k.name
	k.prune = t.chance(80)
	k.deletionPolicy, k.force = t.anyDeletionPolicy(), t.chance(30)
	if len(earlier) > 0 && t.chance(12) {
		dependency := pick(t, earlier)
		k.dependsOn = fmt.Sprintf("{namespace: %s, name: %s}", dependency.namespace, dependency.name)
	}
	t.folders = append(t.folders, k.path)
	if t.chance(18) {
		t.add(kindNamespace, "", k.path)
	}
	if t.chance(6) && len(t.ofKind(kindCRD)) == 0 {
		t.add(kindCRD, "", k.path).name = "widgets." + t.group()
	}
	if t.chance(10) {
		t.add("ClusterRole", "", k.path).name += ":reader"
	}
	if t.chance(60) && len(t.ofKind(kindCRD)) > 0 {
		t.add(kindWidget, t.anyNamespace(), k.path)
	}
	for range 1 + t.random.IntN(2) {
		t.add("ConfigMap", t.anyNamespace(), k.path)
	}
	if t.chance(30) {
		t.add(kindClaim, t.anyNamespace(), k.path)
	}
	if t.chance(12) {
		set := t.add(kindStatefulSet, t.anyNamespace(), k.path)
		set.replicas = 2
		set.retention = pick(t, []string{"whenDeleted: Delete", "whenScaled: Delete", "whenDeleted: Delete, whenScaled: Delete"})
	}
	for _, kind := range []string{kindRelease, kindSet} {
		if t.chance(18) {
			t.addOwner(kind, t.anyNamespace(), k.path)
		}
	}
	return k
}

// addOwner adds a HelmRelease or a ResourceSet, with its objects.
func (t *tree) addOwner(kind, namespace, folder string) {
	owner := t.add(kind, namespace, folder)
	owner.chart = "chart"
	for _, memberKind := range []string{kindClaim, "ConfigMap", "ConfigMap"} {
		member := t.add(memberKind, namespace, inOwner)
		member.owner, member.annotation = owner, ""
		if t.chance(15) {
			member.annotation = keepMark(owner)
		}
	}
}

func keepMark(owner *item) string {
	if owner.kind == kindRelease {
		return "helm.sh/resource-policy: keep"
	}
	return "fluxcd.controlplane.io/prune: disabled"
}

func (t *tree) add(kind, namespace, folder string) *item {
	added := &item{kind: kind, namespace: namespace, name: t.newName(), folder: folder, class: "slow"}
	if t.chance(10) {
		added.annotation = pick(t, []string{pruneDisabled, pruneDisabled, ifNotPresent})
	}
	t.items = append(t.items, added)
	return added
}

func (t *tree) newName() string {
	t.names++
	return fmt.Sprintf("%s-%d", t.name, t.names)
}

func (t *tree) group() string { return t.name + ".example.com" }

func (t *tree) chance(percent int) bool { return t.random.IntN(100) < percent }

// pick returns a random choice, or the zero value if there is none.
func pick[T any](t *tree, choices []T) (choice T) {
	if len(choices) > 0 {
		choice = choices[t.random.IntN(len(choices))]
	}
	return choice
}

func (t *tree) where(matches func(*item) bool) []*item {
	return slices.DeleteFunc(slices.Clone(t.items), func(i *item) bool { return !matches(i) })
}

func (t *tree) ofKind(kind string) []*item {
	return t.where(func(i *item) bool { return i.kind == kind })
}

func (t *tree) anyNamespace() string {
	namespace := pick(t, t.ofKind(kindNamespace))
	if namespace == nil || t.chance(40) {
		return "default"
	}
	return namespace.name
}

func (t *tree) anyDeletionPolicy() string {
	return pick(t, []string{"", "", "", "", "MirrorPrune", "Delete", "WaitForTermination", "Orphan"})
}
