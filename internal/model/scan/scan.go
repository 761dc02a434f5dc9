// Package scan builds a repository as Flux would: the artifact that
// source-controller makes of it, the root Kustomization, and every
// Kustomization that follows from that one.
//
// It fetches nothing, and decrypts only on request. What it cannot know for that
// reason it reports as unknown, and never as a failure.
package scan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
)

// Files is the tree of one commit.
type Files interface {
	// Paths lists the regular files, slash-separated.
	Paths() []string
	// Read returns the content of one of them, or flux.ErrLimit if it is too large.
	Read(path string) ([]byte, error)
	// Open is like Read, for a caller that does not keep the content.
	Open(path string) (io.ReadCloser, error)
	// Submodules lists the paths at which submodules are mounted. In a clone, Read returns the commit of one.
	Submodules() []string
}

// Ref names an object.
type Ref struct{ Group, Kind, Namespace, Name string }

// RefTo names an object as Flux's own fields do, by a kind that is one of Flux's or of the core API group.
func RefTo(kind, namespace, name string) Ref {
	return Ref{flux.GroupOf(kind), kind, namespace, name}
}

// RefOf names an object.
func RefOf(o *unstructured.Unstructured) Ref {
	return Ref{o.GroupVersionKind().Group, o.GetKind(), o.GetNamespace(), o.GetName()}
}

// RefOfID names the object of an inventory's entry.
func RefOfID(id object.ObjMetadata) Ref {
	return Ref{id.GroupKind.Group, id.GroupKind.Kind, id.Namespace, id.Name}
}

// ID returns the reference in the form that an inventory has.
func (r Ref) ID() object.ObjMetadata {
	return object.ObjMetadata{
		GroupKind: schema.GroupKind{Group: r.Group, Kind: r.Kind}, Namespace: r.Namespace, Name: r.Name,
	}
}

// String returns the reference as "Kind namespace/name".
func (r Ref) String() string { return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/") }

// Lookup reads the data of a Secret or ConfigMap.
type Lookup func(ctx context.Context, ref Ref) (data map[string]string, found bool, err error)

// Options says where a scan starts, and what it may ask.
type Options struct {
	// Root is the root Kustomization as written in gotk-sync.yaml or the
	// cluster. If its own build yields it with another spec, that spec counts.
	Root *kustomizev1.Kustomization
	// Source is the root's GitRepository, and is overruled in the same way.
	// Its Kind may name another kind of source, whose artifact has the same files.
	Source *sourcev1.GitRepository
	// Strict makes an unset ${VAR} an error, as it is by default from Flux 2.9.
	// A feature gate on the built kustomize-controller Deployment overrules it.
	Strict bool
	// BetaPatches applies the two fields for patches that only Flux 0.x reads.
	BetaPatches bool
	// SameRepo reports whether a URL names the scanned repository. Another
	// GitRepository with such a URL and the same branch is followed too.
	SameRepo func(url string) bool
	// Lookup reads a Secret or ConfigMap in the cluster, once for each. An
	// error means that it could not look. With a nil Lookup there is no cluster:
	// what Git does not contain is Missing, and may contain any variable.
	Lookup Lookup
	// Decrypt decrypts what kustomize-controller would. A Kustomization with
	// spec.decryption uses the keys in its own Secret, and Keys.
	Decrypt bool
	Keys    []sops.Key
	// RootOnly leaves the children out, and Live too.
	RootOnly bool
	// Live lists the Kustomizations in the cluster. It is used only for Result.Live and Result.FromLive.
	Live []*kustomizev1.Kustomization
	// LiveSources lists GitRepositories in the cluster. It is used only for Result.Live and Result.FromLive,
	// and only where no build yields a GitRepository of the same name.
	LiveSources []*sourcev1.GitRepository
	// LastBuilds take the place of builds that fail, because a cluster keeps what it applied last.
	LastBuilds map[Ref]Build
	// Cache has the builds of earlier scans, and gets those of this one. It may be nil.
	Cache *Cache
}

// Object is an object that a build yields.
type Object struct {
	*unstructured.Unstructured
	// File is the repository path that it came from.
	File string
	// Encrypted says that its real content is not known, so it must not be
	// judged: it is encrypted with SOPS, or uses a variable whose value cannot
	// be read. Such a variable is left in place as ${VAR}.
	Encrypted bool
	// DecryptErr says why it is still Encrypted in a scan that decrypts; nil if SOPS is not the cause.
	DecryptErr error
	// Secrets are the values that were decrypted in it, or substituted into it from Secrets.
	// An error about it may quote them.
	Secrets []secret.Value

	// decrypted become part of Secrets after the substitution.
	decrypted []secret.Value
}

// Ref returns the object's kind and name.
func (o Object) Ref() Ref { return RefOf(o.Unstructured) }

// Build is the outcome for one Kustomization.
type Build struct {
	Kustomization *kustomizev1.Kustomization
	// File is where a build has the Kustomization from; empty if it comes from Options.
	File string
	// Objects are as they would be applied, after substitution. There are none if Err is set.
	// Those of a child may be shared with other builds, and must not be changed.
	Objects []Object
	// Inputs are the repository paths of the files that the build read, patches included.
	Inputs []string
	// UsesSOPS is true if it may have another result with Options.Decrypt.
	UsesSOPS bool
	// Err is set if it certainly does not build. The text names files by their
	// repository path, and holds no Secret's value.
	Err error
	// Unknown says why it cannot be built offline, or only in part. Objects
	// may still hold what is known.
	Unknown string
	// Partial is true if the real build may yield more objects than these.
	Partial bool
	// Gaps say what kustomize had to leave out, such as a remote base.
	Gaps []string
	// RemoteBase says which file lists a Git repository that the build has to clone; empty if none does.
	RemoteBase string
	// SourceUnknown is true if nothing was built because the files of its source are not available.
	SourceUnknown bool
	// Missing lists the Secrets and ConfigMaps that it needs for decryption,
	// substitution or its source, and that neither Git nor the cluster holds.
	Missing []Ref
	// Stuck is set for a root whose first try must fail, because it needs an object that only it applies.
	Stuck *Stuck
	// Unset lists the variables, used with no default, that
	// certainly nothing sets, whether or not that is an error.
	Unset []Unset
	// Secrets are the values that come from Secrets, and what substitution makes of them. A failed build has them too.
	Secrets []secret.Value
	// EarlierCommit is set in a build from Options.LastBuilds.
	EarlierCommit string

	templates templates
}

// Unset is a variable that nothing sets, and a file that uses it.
type Unset struct{ Name, File string }

// UnsetNames returns the names in Unset, sorted and each once.
func (b Build) UnsetNames() []string {
	var names []string
	for _, unset := range b.Unset {
		names = append(names, unset.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Ref returns the name of the build's Kustomization.
func (b Build) Ref() Ref {
	return RefTo(kustomizev1.KustomizationKind, b.Kustomization.Namespace, b.Kustomization.Name)
}

// doubt adds reasons to Unknown, each once.
func (b *Build) doubt(reasons ...string) {
	for _, reason := range reasons {
		switch {
		case b.Unknown == "":
			b.Unknown = reason
		case !strings.Contains(b.Unknown, reason):
			b.Unknown += "; " + reason
		}
	}
}

// Result holds every build that follows from the root.
type Result struct {
	// Files are those that were scanned.
	Files Files
	Root  Build
	// Source is the root's source, as the root's build has it.
	Source *sourcev1.GitRepository
	// Children holds those of every depth, parents first, each once.
	Children []Build
	// Live contains the builds of the new files under the specs in Options.Live. It leaves out a
	// Kustomization if Root or Children has a build that would be the same.
	Live []Build
	// FromLive contains the builds of all other specs that the cluster can receive: those that a build in
	// Live yields, at any depth, and those in Children that read one of Options.LiveSources.
	FromLive []Build
	// Releases has each HelmRelease with the objects of its chart. It is empty unless model.Tree.WithCharts adds them.
	Releases []Rendering
}

// Builds returns the root, then the children.
func (r *Result) Builds() []Build {
	return slices.Concat([]Build{r.Root}, r.Children)
}

// AllBuilds also returns the builds for the specs that a cluster has now, or passes through.
func (r *Result) AllBuilds() []Build { return slices.Concat(r.Builds(), r.Live, r.FromLive) }

// Run builds the root Kustomization and all that follow from it. What is wrong
// with the repository is in the Result; the error is for failures of the scan itself.
func Run(ctx context.Context, files Files, opts Options) (*Result, error) {
	if opts.Root == nil || opts.Source == nil {
		return nil, errors.New("scan needs a root Kustomization and its GitRepository")
	}
	opts.Cache.startScan()
	s := newScanner(files, opts)
	root, err := s.root(ctx)
	if err != nil {
		return nil, err
	}
	result := &Result{Files: files, Root: root, Source: s.source}
	if opts.RootOnly {
		return result, ctx.Err()
	}
	result.Children, err = s.descendants(ctx, root)
	if err != nil {
		return nil, err
	}
	err = s.addLiveBuilds(ctx, result)
	if err != nil {
		return nil, err
	}
	return result, ctx.Err()
}

// Folder builds one folder by itself, with no ignore rules and no substitution.
// It leaves out what a remote base or a submodule would add.
func Folder(files Files, dir string) ([]Object, error) {
	whole := newArtifact(files)
	whole.addSubmodules()
	alone := job{key: compileKey{artifact: whole}, spec: &kustomizev1.KustomizationSpec{Path: dir}}
	out, err := alone.run(context.Background(), &globals{})
	switch {
	case err != nil:
		return nil, err
	case out.err == nil && len(out.objects) == 0 && len(out.gaps) > 0:
		return nil, fmt.Errorf("build %s: %s", dir, strings.Join(out.gaps, "; "))
	}
	return out.objects, out.err
}

// Ignored reports whether source-controller would leave a file out of the
// source's artifact. The file need not exist yet.
func Ignored(files Files, source *sourcev1.GitRepository, path string) (bool, error) {
	a, err := newArtifact(files).filtered(&source.Spec)
	if err != nil {
		return false, err
	}
	path = cleanPath(path)
	return a.excludes(path, len(a.below(path)) > 0), nil
}

// Origin returns the object's file.
func (o Object) Origin() string { return o.File }

// Origin returns the file of the build's Kustomization.
func (b Build) Origin() string { return b.File }
