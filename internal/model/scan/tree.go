package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

const (
	// maxRounds bounds the chain of builds that each wait for a later one's objects.
	maxRounds = 8
	// maxBuilds ends a tree that makes up new names for itself without end.
	maxBuilds = 5000
)

// A scanner holds the state of one Run.
type scanner struct {
	opts    Options
	source  *sourcev1.GitRepository
	strict  bool
	partial bool // some build is not wholly known
	catalog catalog
	// inLivePhase is true once the builds that follow from the root are complete.
	// Later builds may read Options.LiveSources, and add nothing to the catalog.
	inLivePhase bool

	repository *artifact
	artifacts  map[string]*artifact
	compiled   map[compileKey]compiled
	lookups    map[Ref]lookup
}

func newScanner(files Files, opts Options) *scanner {
	return &scanner{
		opts:       opts,
		source:     opts.Source,
		strict:     opts.Strict,
		catalog:    catalog{objects: map[Ref]Object{}, answers: map[Ref]Object{}},
		repository: newArtifact(files),
		artifacts:  map[string]*artifact{},
		compiled:   map[compileKey]compiled{},
		lookups:    map[Ref]lookup{},
	}
}

func (s *scanner) sourceRef() Ref { return refOf(s.source) }

// root builds the root with the specs that it gives itself. Only its own
// objects can meet its needs, since nothing else is applied before it.
func (s *scanner) root(ctx context.Context) (Build, error) {
	ks := s.opts.Root
	a, err := s.checkout(&s.source.Spec)
	if err != nil {
		return Build{}, err
	}
	first, err := s.compile(ctx, a, ks)
	if err == nil && first.err != nil {
		// An install applies Flux's own folder first, and a patch there may be the cure.
		own := kustomizev1.KustomizationSpec{Path: path.Join(ks.Spec.Path, ks.Namespace)}
		first, err = s.compile(ctx, a, &kustomizev1.Kustomization{Spec: own})
	}
	if err != nil {
		return Build{}, err
	}
	ks = adopt(first.objects, kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), ks)
	s.source = adopt(first.objects, sourcev1.GroupVersion.WithKind(s.sourceRef().Kind), s.source)
	s.strict = flux.ArgumentsOf(ControllerIn(first.objects, flux.Kustomize)).Gate(flux.StrictGate, s.strict)
	if IsPlaceholder(ks.Spec.Path) {
		ks.Spec.Path = s.opts.Root.Spec.Path
	}
	if a, err = s.checkout(&s.source.Spec); err != nil {
		return Build{}, err
	}
	out, err := s.compile(ctx, a, ks)
	if err != nil {
		return Build{}, err
	}
	s.partial = len(out.gaps) > 0
	s.catalog.add(out.objects)
	b := Build{Kustomization: ks}
	if i := slices.IndexFunc(out.objects, func(obj Object) bool { return obj.Ref() == b.Ref() }); i >= 0 {
		b.File = out.objects[i].File
	}
	s.finish(ctx, &b, out, false)
	for i, obj := range b.Objects {
		b.Objects[i].Unstructured = obj.DeepCopy() // a plan changes these
	}
	b.Kustomization = adopt(b.Objects, kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind), ks)
	s.source = adopt(b.Objects, sourcev1.GroupVersion.WithKind(s.sourceRef().Kind), s.source)
	b.Stuck = s.stuck(ctx, b, out)
	return b, nil
}

// adopt returns given as the objects have it, or a copy if they have no usable one.
func adopt[T any, P interface {
	*T
	metav1.Object
	DeepCopy() *T
}](objects []Object, kind schema.GroupVersionKind, given P) *T {
	for _, obj := range objects {
		if obj.GroupVersionKind().GroupKind() == kind.GroupKind() && obj.GetName() == given.GetName() &&
			obj.GetNamespace() == given.GetNamespace() {
			if own, err := decode[T](obj.Unstructured); err == nil {
				return own
			}
		}
	}
	return given.DeepCopy()
}

// descendants builds the tree below the root. A Kustomization may need a source
// or variables from any other, and Flux gets there by retrying; so does this,
// at little cost, as no path is compiled twice.
func (s *scanner) descendants(ctx context.Context, root Build) ([]Build, error) {
	s.catalog.settled()
	for round := 1; ; round++ {
		builds, err := s.walk(ctx, root)
		if err != nil {
			return nil, err
		}
		wasPartial := s.partial
		s.partial = slices.ContainsFunc(builds, func(b Build) bool { return b.Unknown != "" })
		if s.catalog.settled() && (s.partial == wasPartial || s.opts.Lookup == nil) || round == maxRounds {
			return builds[1:], nil
		}
	}
}

func (s *scanner) walk(ctx context.Context, root Build) ([]Build, error) {
	builds := []Build{root}
	seen := map[Ref]bool{root.Ref(): true}
	nextDepth := 0 // the index of its first build
	for i := 0; i < len(builds); i++ {
		if i == nextDepth {
			nextDepth = len(builds)
			if err := s.compileAhead(ctx, builds[i:]); err != nil {
				return nil, err
			}
		}
		for _, obj := range builds[i].Objects {
			ref := obj.Ref()
			if !IsKustomization(obj) || seen[ref] {
				continue
			}
			if len(builds) == maxBuilds {
				builds[i].doubt(fmt.Sprintf("Kustomizations beyond the first %d are not followed", maxBuilds))
				break
			}
			seen[ref] = true
			child, err := s.child(ctx, obj)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			builds = append(builds, child)
		}
	}
	return builds, nil
}

// IsKustomization reports whether an object is a Flux Kustomization.
func IsKustomization(obj Object) bool {
	kind := obj.GroupVersionKind()
	return kind.Kind == kustomizev1.KustomizationKind && kind.Group == kustomizev1.GroupVersion.Group
}

func (s *scanner) child(ctx context.Context, obj Object) (Build, error) {
	ks, err := s.kustomizationOf(obj)
	if err != nil {
		ks = &kustomizev1.Kustomization{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()}}
		unknown := "its spec in " + obj.File + " cannot be read"
		return Build{Kustomization: ks, File: obj.File, Unknown: unknown, Partial: true}, nil
	}
	return s.build(ctx, ks, obj)
}

// build builds one Kustomization. obj is its manifest in Git, and is empty for a live Kustomization.
func (s *scanner) build(ctx context.Context, ks *kustomizev1.Kustomization, obj Object) (Build, error) {
	b := Build{Kustomization: ks, File: obj.File}
	if ks.Spec.KubeConfig != nil {
		b.doubt("it applies to another cluster")
		return b, nil
	}
	a, err := s.artifactOf(ctx, &b, SourceOf(ks))
	if err != nil {
		return Build{}, err
	}
	b.SourceUnknown = a == nil
	var out compiled
	if a != nil {
		if out, err = s.compile(ctx, a, ks); err != nil {
			return Build{}, err
		}
	}
	if errors.Is(out.err, flux.ErrLimit) && obj.File != "" {
		out.err = fmt.Errorf("%s: %w", obj.File, out.err)
	}
	if out.err != nil && obj.Encrypted {
		out = compiled{gaps: []string{"its spec in " + obj.File + " holds values that cannot be read"}}
	}
	s.finish(ctx, &b, out, obj.Encrypted)
	return b, nil
}

// finish does what kustomize-controller does between kustomize and the apply.
func (s *scanner) finish(ctx context.Context, b *Build, out compiled, encrypted bool) {
	ks := b.Kustomization
	b.Inputs, b.UsesSOPS, b.Gaps = out.inputs, out.usesSOPS, out.gaps
	b.Err, b.RemoteBase, b.Partial = out.err, out.remoteBase, b.SourceUnknown || len(out.gaps) > 0
	b.doubt(out.gaps...)
	b.Objects = slices.Clone(out.objects)
	if d := ks.Spec.Decryption; d != nil {
		if d.SecretRef != nil {
			s.require(ctx, b, RefTo(kindSecret, ks.Namespace, d.SecretRef.Name))
		}
		if i := slices.IndexFunc(b.Objects, func(obj Object) bool { return needsOutsideKey(obj.Unstructured) }); i >= 0 {
			b.doubt(b.Objects[i].File + " is encrypted with a KMS or PGP key")
		}
	}
	if ks.Spec.PostBuild != nil {
		out.substitute(ctx, b, s.substitution(ctx, b, encrypted))
	}
	s.noteDecryption(b)
	if common := ks.Spec.CommonMetadata; common != nil {
		for i, obj := range b.Objects {
			labelled := obj.DeepCopy() // other builds may share out
			ssautil.SetCommonMetadata([]*unstructured.Unstructured{labelled}, common.Labels, common.Annotations)
			b.Objects[i].Unstructured = labelled
		}
	}
	if last, found := s.opts.LastBuilds[b.Ref()]; found && b.Err != nil {
		last.Kustomization, last.File, last.Objects = ks, b.File, slices.Clone(last.Objects)
		*b = last
	}
	// Even if it fails: what needs its objects has no fault of its own.
	if !s.inLivePhase {
		s.catalog.add(b.Objects)
	}
	if b.Err != nil {
		b.Objects = nil
	}
}
