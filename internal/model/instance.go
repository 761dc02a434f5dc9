package model

import (
	"bytes"
	"cmp"
	"context"
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// instancesIn finds the FluxInstances in a file: plain ones, those in the values of a HelmRelease, and a file of
// values. One without a path is only a base or a patch, and one with a placeholder in its path is a template.
func instancesIn(file string, content []byte) (roots []Root) {
	if _, err := flux.CheckYAML(file, content); err != nil {
		return nil
	}
	decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(content))
	for {
		var document unstructured.Unstructured
		if decoder.Decode(&document.Object) != nil {
			return roots
		}
		instance := instanceIn(&document)
		if instance == nil || instance.Spec.Sync.Path == "" || strings.ContainsAny(instance.Spec.Sync.Path, "{<") {
			continue
		}
		if root, err := rootOf(instance, file); err == nil {
			roots = append(roots, root)
		}
	}
}

// instanceIn returns nil if a document is no FluxInstance, or cannot be read as one.
func instanceIn(document *unstructured.Unstructured) *operator.Instance {
	var values map[string]any
	switch {
	case operator.IsInstance(document):
		values = map[string]any{"instance": document.Object["spec"]}
	case document.GetKind() == "HelmRelease":
		values, _, _ = unstructured.NestedMap(document.Object, "spec", "values")
	case document.GetKind() == "":
		values = document.Object
	}
	namespace := cmp.Or(scan.Object{Unstructured: document}.Field("spec.targetNamespace"), document.GetNamespace())
	instance, _ := operator.FromValues(values, cmp.Or(namespace, defaultNamespace))
	return instance
}

// rootOf returns the root that the Flux Operator makes of an instance.
func rootOf(instance *operator.Instance, file string) (Root, error) {
	source, ks, err := instance.SyncObjects()
	root := Root{Kustomization: ks, Source: source, File: file, Instance: instance, Version: instance.LikelyVersion()}
	for _, controller := range instance.Controllers() {
		root.controllers = append(root.controllers, scan.Object{Unstructured: controller})
	}
	return root, err
}

// InstanceError says that a tree has a FluxInstance, and that it cannot be read.
type InstanceError struct {
	File string
	Err  error
}

func (e *InstanceError) Error() string { return e.File + ": " + e.Err.Error() }

// Finding words the error for the user.
func (e *InstanceError) Finding() finding.Finding {
	return finding.OperatorInstance.Failf("the FluxInstance in %s cannot be read", e.File).With(e.Err.Error()).
		At(e.File, 0).Fixf("correct it; if it is encrypted, give the key with --sops-age-key-file")
}

// MentionsInstance reports whether any file may contain a FluxInstance. It spares other repositories a build.
func MentionsInstance(files Files) bool {
	return slices.ContainsFunc(files.Paths(), func(file string) bool {
		if extension := path.Ext(file); extension != ".yaml" && extension != ".yml" {
			return false
		}
		found, err := scan.Mentions(files, file, operator.Kind, operator.InstanceChart)
		return found || err != nil // the build reports the error
	})
}

// Search is how FindInstance reads a FluxInstance, besides the Inputs.
type Search struct {
	// Keys returns the SOPS keys for a tree. It may be nil.
	Keys func(*Tree) []sops.Key
	// Running is the version of a Flux that the operator runs already. It overrules the instance's range.
	Running string
}

// FindInstance is Load for a cluster whose own tree may contain the FluxInstance that describes it. The root is only
// where the search starts. If the search finds no instance, the result is the Tree of that root.
// The Tree is always that of the root's path, also if the instance specifies another.
func FindInstance(ctx context.Context, files Files, root Root, in Inputs, search Search) (*Tree, error) {
	tree, err := loadUntilInstance(ctx, files, root, in)
	// The first reading gives the root's patches. They may substitute in the instance, or decrypt its values.
	for round := 0; round < 2 && err == nil; round++ {
		var described *Root
		described, err = tree.describedRoot(ctx, search)
		if described == nil || !tree.Start.isReplacedBy(*described) {
			break
		}
		described.Kustomization.Spec.Path = root.Kustomization.Spec.Path
		tree, err = Load(ctx, files, *described, in)
	}
	return tree, err
}

// isReplacedBy reports whether the FluxInstance that a tree contains says more than the root which it was built from.
// An instance for another path is another cluster's, unless the root has none.
func (r Root) isReplacedBy(described Root) bool {
	if r.Instance == nil {
		return true
	}
	samePath := path.Clean(r.Instance.Spec.Sync.Path) == path.Clean(described.Instance.Spec.Sync.Path)
	isThisOne := samePath || r.File == described.File
	return isThisOne && (r.Version != described.Version || !reflect.DeepEqual(r.Instance.Spec, described.Instance.Spec))
}

// loadUntilInstance returns a tree that has a FluxInstance or, if there is none, the tree of the root.
//
// The instance says what the root's source is called, and only with that name can the tree be followed to the
// instance. So each source that the tree reads and does not define is tried as the root's.
func loadUntilInstance(ctx context.Context, files Files, root Root, in Inputs) (*Tree, error) {
	if root.Instance == nil { // the version is a guess, and the instance may be in a build that fails under it
		in.Lenient, in.Running = true, nil
	}
	first, err := Load(ctx, files, root, in)
	if err != nil || root.Instance != nil {
		return first, err
	}
	objects := prereq.TreeOf(first.Builds())
	var tried []scan.Ref
	for _, b := range first.Children {
		source := scan.SourceOf(b.Kustomization)
		if objects.Instance() != nil || !b.SourceUnknown || objects.Get(source) != nil || slices.Contains(tried, source) {
			continue
		}
		tried = append(tried, source)
		guess := Root{Kustomization: root.Kustomization.DeepCopy(), Source: root.Source.DeepCopy()}
		guess.Source.Kind, guess.Source.Namespace, guess.Source.Name = source.Kind, source.Namespace, source.Name
		guess.Kustomization.ObjectMeta = guess.Source.ObjectMeta
		guess.Kustomization.Spec.SourceRef.Kind, guess.Kustomization.Spec.SourceRef.Name = source.Kind, source.Name
		tree, err := Load(ctx, files, guess, in)
		if err != nil || prereq.TreeOf(tree.Builds()).Instance() != nil {
			return tree, err
		}
	}
	return first, nil
}

// describedRoot returns the root that the tree's own FluxInstance describes; nil if it has none.
func (t *Tree) describedRoot(ctx context.Context, search Search) (*Root, error) {
	if prereq.TreeOf(t.Builds()).Instance() == nil {
		return nil, nil
	}
	readable := t
	if search.Keys != nil {
		var err error
		readable, err = t.Decrypted(ctx, search.Keys(t))
		if err != nil {
			return nil, err
		}
	}
	resolver := readable.Resolver()
	described := resolver.Tree.Instance()
	if described == nil { // the root does not build with the real values, which its check reports
		return nil, nil
	}
	var root Root
	instance, err := resolver.Instance(ctx, *described)
	if err == nil {
		root, err = rootOf(instance, described.File)
	}
	if err != nil {
		return nil, &InstanceError{described.File, err}
	}
	root.Version = cmp.Or(search.Running, root.Version)
	return &root, nil
}

// Resolver returns a new Resolver for the references of the tree's HelmReleases.
func (t *Tree) Resolver() *prereq.Resolver {
	r := &prereq.Resolver{Tree: prereq.TreeOf(t.Builds()), Root: t.Source, Files: t.Files}
	r.Lookup = func(context.Context, scan.Ref) (map[string]string, bool, error) { return nil, false, nil }
	if t.inputs.Live != nil {
		r.Lookup, r.Live = t.inputs.Lookup, t.inputs.Live.Object
	}
	r.IsScanned = func(s *kube.Source) bool {
		return t.inputs.SameRepo(s.Spec.URL) && render.Pin(s) == "" && render.Branch(s) == render.Branch(t.Source)
	}
	return r
}
