// Package model answers one question for every command: what will Flux make of these files?
//
// Roots finds where clusters start to read a repository. Load builds what follows from one of them, and its
// Tree never changes afterwards. Everything else edits the files, compares two Trees, or judges one.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// Files is the tree of one commit, or the files on disk.
type Files = scan.Files

// Given has the data of Secrets and ConfigMaps that will be in the cluster before Flux builds anything.
type Given map[scan.Ref]map[string]string

// Inputs are what a Tree depends on besides the files. The zero value describes no cluster.
type Inputs struct {
	// Live is nil if there is no cluster to ask. What the files lack is then unknown, and not missing.
	Live  kube.Reader
	Given Given
	// Running are the Kustomizations and Sources the GitRepositories that the cluster has now.
	// The Tree then also has the builds that it passes through on its way to the files.
	Running []*kustomizev1.Kustomization
	Sources []*sourcev1.GitRepository
	// SameRepo reports whether a URL names the repository that the files are from.
	SameRepo func(url string) bool
	// RootOnly leaves out the Kustomizations below the root Kustomization.
	RootOnly bool
	// Lenient lets a build succeed in spite of a variable that nothing sets.
	Lenient bool
	// LastBuilds take the place of builds that fail. See Tree.LastBuilds.
	LastBuilds map[scan.Ref]scan.Build
	// Cache spares a command the builds that it has done already, for any commit or cluster. It may be nil.
	Cache *scan.Cache

	decrypt bool
	keys    []sops.Key
}

// Lookup reads a Secret or ConfigMap as the cluster will have it. Live must not be nil.
func (in Inputs) Lookup(ctx context.Context, ref scan.Ref) (data map[string]string, found bool, err error) {
	if data, given := in.Given[ref]; given {
		return data, true, nil
	}
	live, err := in.Live.Object(ctx, corev1.SchemeGroupVersion.WithKind(ref.Kind), ref.Namespace, ref.Name)
	if live == nil {
		return nil, false, err
	}
	return scan.Data(live), true, nil
}

// Tree is what Flux makes of a repository for one cluster: each Kustomization, with its objects.
type Tree struct {
	*scan.Result
	// Start is the root as it was given. The build of the root Kustomization may have patched it.
	Start Root
	Flux  Flux

	inputs Inputs
}

// Flux is the Flux that applies a Tree.
type Flux struct {
	// Version is empty if nothing says which it is.
	Version string
	// Objects contain Flux's own objects: those of the root Kustomization, or else those that are applied beside it.
	Objects []scan.Object
	// Folder is where the flux CLI keeps Flux's files; empty if the files are not known to be there.
	Folder string
	// Beside says that the root Kustomization does not apply Folder. FolderErr is then why it does not build by itself.
	Beside    bool
	FolderErr error
	// Instance is nil unless a FluxInstance describes Flux. It is in InstanceFile.
	Instance     *operator.Instance
	InstanceFile string
}

// Controller returns the Deployment of a controller, or nil.
func (f Flux) Controller(name string) *appsv1.Deployment { return scan.ControllerIn(f.Objects, name) }

// Arguments returns the flags of a controller. They are empty if its Deployment is not known.
func (f Flux) Arguments(controller string) flux.Arguments {
	return flux.ArgumentsOf(f.Controller(controller))
}

// NewestVersion returns the newest version that this Flux may have, which for a FluxInstance is the end of its range.
func (f Flux) NewestVersion() string {
	if f.Instance != nil {
		return f.Instance.NewestVersion()
	}
	return f.Version
}

// NewestOrDefault is NewestVersion, or the version that an install would choose if that is not known.
func (f Flux) NewestOrDefault() string { return cmp.Or(f.NewestVersion(), flux.DefaultVersion) }

// InFolder reports whether an object comes from Flux's folder.
func (f Flux) InFolder(o scan.Object) bool { return f.Folder != "" && Within(o.File, f.Folder) }

// Load builds the root Kustomization and all that follows from it, as Flux would.
// What is wrong with the files is in the Tree. The error is for a failure to read them.
func Load(ctx context.Context, files Files, root Root, in Inputs) (*Tree, error) {
	t := &Tree{Start: root, inputs: in}
	t.Flux = Flux{Folder: root.Folder, Objects: root.controllers, Instance: root.Instance}
	if root.Instance != nil {
		t.Flux.InstanceFile = root.File
	}
	options := scan.Options{
		Root: root.Kustomization, Source: root.Source, SameRepo: in.SameRepo, RootOnly: in.RootOnly,
		Live: in.Running, LiveSources: in.Sources, Decrypt: in.decrypt, Keys: in.keys,
		BetaPatches: !flux.Has(root.Version, flux.IgnoresBetaPatches), Cache: in.Cache, LastBuilds: in.LastBuilds,
	}
	guessed := root.Version == "" ||
		root.Instance != nil && root.Instance.MayBeOlder() && root.Version == root.Instance.LikelyVersion()
	strictRelease := !guessed && flux.Has(root.Version, flux.StrictSubstitution)
	options.Strict = !in.Lenient && t.Flux.Arguments(flux.Kustomize).Gate(flux.StrictGate, strictRelease)
	if in.Live != nil {
		options.Lookup = in.Lookup
	}
	var err error
	t.Result, err = scan.Run(ctx, files, options)
	if err != nil {
		return nil, err
	}

	t.Flux.Beside = root.Folder != "" && !slices.ContainsFunc(t.Root.Objects, t.Flux.InFolder)
	switch {
	case t.Flux.Beside && root.controllers == nil:
		t.Flux.Objects, t.Flux.FolderErr = scan.Folder(files, root.Folder)
		if installed, differs := root.asInstalledFrom(t.Flux.Objects); differs && t.Root.Err == nil {
			return Load(ctx, files, installed, in)
		}
	case root.controllers == nil:
		t.Flux.Objects = t.Root.Objects
	}
	t.Flux.Version = root.Version
	if d := t.Flux.Controller(flux.Kustomize); d != nil {
		t.Flux.Version = cmp.Or(d.Labels[manifestgen.VersionLabelKey], root.Version)
	}
	return t, nil
}

// Objects returns every object that a Kustomization builds, at any depth. The Tree may be nil.
func (t *Tree) Objects() (objects []scan.Object) {
	if t == nil {
		return nil
	}
	for _, b := range t.Builds() {
		objects = append(objects, b.Objects...)
	}
	return objects
}

// Secrets returns the values that the builds took from Secrets. The Tree may be nil.
func (t *Tree) Secrets() []secret.Value {
	if t == nil {
		return nil
	}
	return t.Result.Secrets()
}

// Derive returns what the builds would make of the data of a Secret with variables. The Tree may be nil.
func (t *Tree) Derive(data map[string]string) []secret.Value {
	if t == nil {
		return nil
	}
	return t.Result.Derive(data)
}

// Needs returns the controllers that the objects are for. The Tree may be nil.
func (t *Tree) Needs() (needs sizing.Needs) {
	for _, o := range t.Objects() {
		if kind, ofFlux := flux.KindOf(o.GroupVersionKind().GroupKind()); ofFlux {
			needs.Components = flux.Sorted(append(needs.Components, kind.Owner))
		}
	}
	incomplete := func(b scan.Build) bool { return b.Unknown != "" || b.Err != nil }
	needs.Partial = t == nil || slices.ContainsFunc(t.Builds(), incomplete)
	return needs
}

// With returns the Tree of the same files, for a cluster that gets other Secrets and ConfigMaps.
func (t *Tree) With(ctx context.Context, given Given) (*Tree, error) {
	in := t.inputs
	in.Given = given
	return Load(ctx, t.Files, t.Start, in)
}

// Decrypted returns the Tree with the values that only Flux would otherwise see.
// It uses the keys in the cluster's Secrets, and the given ones.
func (t *Tree) Decrypted(ctx context.Context, keys []sops.Key) (*Tree, error) {
	if t.inputs.decrypt || !slices.ContainsFunc(t.Builds(), func(b scan.Build) bool { return b.UsesSOPS }) {
		return t, nil
	}
	in := t.inputs
	in.Running, in.decrypt, in.keys = nil, true, keys
	return Load(ctx, t.Files, t.Start, in)
}

// BuildOf returns the build of the Kustomization that has a folder as its path, or nil.
func (t *Tree) BuildOf(dir string) *scan.Build {
	for _, b := range t.Builds() {
		if !b.SourceUnknown && render.Path(b.Kustomization) == dir {
			return &b
		}
	}
	return nil
}

// Folder returns the objects of a folder: as the Kustomization that has it as its path builds it, or else by itself.
// By itself it is decrypted with the keys, as by a Kustomization that has spec.decryption.
func (t *Tree) Folder(ctx context.Context, dir string, keys []sops.Key) ([]scan.Object, error) {
	b := t.BuildOf(dir)
	if b == nil {
		alone := &kustomizev1.Kustomization{Spec: kustomizev1.KustomizationSpec{Path: dir}}
		alone.Spec.Decryption = &kustomizev1.Decryption{Provider: "sops"}
		root := Root{Kustomization: alone, Source: &kube.Source{}}
		own, err := Load(ctx, t.Files, root, Inputs{RootOnly: true, decrypt: true, keys: keys})
		if err != nil {
			return nil, err
		}
		b = &own.Root
	}
	switch {
	case b.Err != nil:
		return nil, b.Err
	case b.RemoteBase != "":
		return nil, fmt.Errorf("it has a remote base, which fluxstrap does not fetch: %s", b.RemoteBase)
	case len(b.Objects) == 0:
		return nil, errors.New(cmp.Or(b.Unknown, "it contains no manifest"))
	}
	return slices.Clone(b.Objects), nil
}
