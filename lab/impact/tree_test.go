package impact_test

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
)

const (
	// treesPerSource keeps each artifact small, because every reconciliation unpacks a whole artifact.
	treesPerSource = 8

	kindKustomization = "Kustomization"
	kindNamespace     = "Namespace"
	kindCRD           = "CustomResourceDefinition"
	kindWidget        = "Widget"

	pruneDisabled = "kustomize.toolkit.fluxcd.io/prune: disabled"
	ifNotPresent  = "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent"
)

// An item is one object of a tree.
type item struct {
	kind, namespace, name string
	// folder contains the item's file. It is empty if the item is not in Git.
	folder     string
	annotation string

	// Only a Kustomization has these.
	path, deletionPolicy, dependsOn string
	prune, suspend                  bool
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
}

func newTree(seed int) *tree {
	t := &tree{
		random:     rand.New(rand.NewPCG(uint64(seed), 1)),
		name:       fmt.Sprintf("t%03d", seed),
		source:     fmt.Sprintf("source%03d", seed/treesPerSource),
		otherFiles: map[string]string{},
	}
	t.root = t.addKustomization("", "default")
	if t.chance(30) {
		t.root.folder = t.root.path
	}
	for range 1 + t.random.IntN(4) {
		switch {
		case t.chance(12):
			t.addKustomization("", "default")
		case t.chance(50):
			t.addKustomization(t.folders[len(t.folders)-1], t.anyNamespace())
		default:
			t.addKustomization(pick(t, t.folders), "default")
		}
	}
	for _, namespace := range t.ofKind(kindNamespace) {
		t.add("ConfigMap", namespace.name, "")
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
	k.deletionPolicy = t.anyDeletionPolicy()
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
	return k
}

func (t *tree) add(kind, namespace, folder string) *item {
	added := &item{kind: kind, namespace: namespace, name: t.newName(), folder: folder}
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

// files returns the tree's files by their path in the repository.
func (t *tree) files() map[string]string {
	files := map[string]string{}
	for _, folder := range t.folders {
		files[t.repositoryPath(folder, "notes.txt")] = "Git does not store an empty folder.\n"
	}
	for _, i := range t.items {
		if slices.Contains(t.folders, i.folder) {
			files[t.repositoryPath(i.folder, i.file())] = t.manifest(i)
		}
	}
	for name, content := range t.otherFiles {
		files[t.repositoryPath(name)] = content
	}
	return files
}

func (t *tree) repositoryPath(names ...string) string {
	return path.Join(t.source, t.name, path.Join(names...))
}

func (i *item) file() string { return strings.ReplaceAll(i.name, ":", "-") + ".yaml" }

func (i *item) String() string { return i.kind + " " + i.name }

func (t *tree) manifest(i *item) string {
	apiVersion, spec := "v1", ""
	switch i.kind {
	case "ClusterRole":
		apiVersion = "rbac.authorization.k8s.io/v1"
	case kindWidget:
		apiVersion = t.group() + "/v1"
	case kindCRD:
		apiVersion = "apiextensions.k8s.io/v1"
		spec = "spec: {group: " + t.group() + ", scope: Namespaced, names: {kind: Widget, plural: widgets}, " +
			"versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}\n"
	case kindKustomization:
		apiVersion = "kustomize.toolkit.fluxcd.io/v1"
		spec = t.kustomizationSpec(i)
	}
	metadata := fmt.Sprintf("name: %q", i.name)
	if i.namespace != "" {
		metadata += ", namespace: " + i.namespace
	}
	if i.annotation != "" {
		metadata += ", annotations: {" + i.annotation + "}"
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {%s}\n%s", apiVersion, i.kind, metadata, spec)
}

func (t *tree) kustomizationSpec(k *item) string {
	// With this interval, only a change or a request starts a reconciliation.
	spec := fmt.Sprintf("interval: 1h, timeout: 30s, path: %s, prune: %t", t.repositoryPath(k.path), k.prune)
	spec += ", sourceRef: {kind: GitRepository, namespace: flux-system, name: " + t.source + "}"
	if k.deletionPolicy != "" {
		spec += ", deletionPolicy: " + k.deletionPolicy
	}
	if k.dependsOn != "" {
		spec += ", dependsOn: [" + k.dependsOn + "]"
	}
	if k.suspend {
		spec += ", suspend: true"
	}
	return "spec: {" + spec + "}\n"
}
