package scan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	watcherv1 "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

const kindArtifactGenerator = watcherv1.ArtifactGeneratorKind

func decode[T any](obj *unstructured.Unstructured) (*T, error) {
	out := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, out); err != nil {
		return nil, fmt.Errorf("decode %s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	return out, nil
}

// SourceOf returns the source that a Kustomization reads.
func SourceOf(ks *kustomizev1.Kustomization) Ref {
	from := ks.Spec.SourceRef
	return RefTo(from.Kind, cmp.Or(from.Namespace, ks.Namespace), from.Name)
}

// artifactOf returns a source's artifact. If that cannot be known, it returns
// nil, and says why in b.
func (s *scanner) artifactOf(ctx context.Context, b *Build, ref Ref) (*artifact, error) {
	if ref == s.sourceRef() {
		return s.checkout(&s.source.Spec)
	}
	live := s.liveSource(ref)
	if live != nil {
		return s.repositoryArtifact(b, ref, live)
	}
	obj, found := s.catalog.get(ref)
	if !found {
		b.doubt(fmt.Sprintf("it reads %s, which no build yields", ref))
		return nil, nil
	}
	if obj.GetKind() == kindArtifactGenerator {
		return s.generatedArtifact(ctx, b, ref, obj)
	}
	name, _, _ := unstructured.NestedString(obj.Object, "spec", "secretRef", "name")
	isRootSecret := ref.Namespace == s.source.Namespace && s.source.Spec.SecretRef != nil &&
		s.source.Spec.SecretRef.Name == name
	if name != "" && !isRootSecret {
		s.require(ctx, b, RefTo(kindSecret, ref.Namespace, name))
	}
	if ref.Kind != sourcev1.GitRepositoryKind {
		b.doubt("it reads " + ref.String())
		return nil, nil
	}
	repo, err := decode[sourcev1.GitRepository](obj.Unstructured)
	if err != nil {
		b.doubt(fmt.Sprintf("it reads %s, which is another repository", ref))
		return nil, nil
	}
	return s.repositoryArtifact(b, ref, repo)
}

// repositoryArtifact returns the artifact of a GitRepository that follows the scanned branch.
// For any other it returns nil, and says why in b.
func (s *scanner) repositoryArtifact(b *Build, ref Ref, repo *sourcev1.GitRepository) (*artifact, error) {
	switch {
	case repo.Spec.URL != s.source.Spec.URL && (s.opts.SameRepo == nil || !s.opts.SameRepo(repo.Spec.URL)):
		b.doubt(fmt.Sprintf("it reads %s, which is another repository", ref))
	case RevisionOf(repo) != RevisionOf(s.source):
		b.doubt(fmt.Sprintf("it reads %s, which follows %s", ref, RevisionOf(repo)))
	default:
		return s.checkout(&repo.Spec)
	}
	return nil, nil
}

// RevisionOf names what a GitRepository follows, by source-controller's order of precedence.
func RevisionOf(repo *sourcev1.GitRepository) string {
	switch ref := ptr.Deref(repo.Spec.Reference, sourcev1.GitRepositoryRef{}); {
	case ref.Commit != "":
		return "commit " + ref.Commit
	case ref.Name != "":
		return strings.NewReplacer("refs/heads/", "branch ", "refs/tags/", "tag ").Replace(ref.Name)
	case ref.SemVer != "":
		return "versions " + ref.SemVer
	case ref.Tag != "":
		return "tag " + ref.Tag
	default:
		return "branch " + cmp.Or(ref.Branch, "master")
	}
}

// checkout returns one artifact for all sources that filter the repository alike.
func (s *scanner) checkout(spec *sourcev1.GitRepositorySpec) (*artifact, error) {
	key := fmt.Sprintf("%q %q %v %t", ptr.Deref(spec.Ignore, ""), spec.SparseCheckout, spec.Include,
		spec.RecurseSubmodules)
	if s.artifacts[key] == nil {
		a, err := s.repository.filtered(spec)
		if err != nil {
			return nil, err
		}
		s.artifacts[key] = a
	}
	return s.artifacts[key], nil
}

func generatedArtifacts(obj *unstructured.Unstructured) []Ref {
	generator, err := decode[watcherv1.ArtifactGenerator](obj)
	if err != nil {
		return nil
	}
	var refs []Ref
	for _, out := range generator.Spec.OutputArtifacts {
		refs = append(refs, RefTo(sourcev1.ExternalArtifactKind, generator.Namespace, out.Name))
	}
	return refs
}

// generatedArtifact follows an ArtifactGenerator that only copies from this repository.
func (s *scanner) generatedArtifact(ctx context.Context, b *Build, ref Ref, obj Object) (*artifact, error) {
	generator, err := decode[watcherv1.ArtifactGenerator](obj.Unstructured)
	if err != nil {
		return nil, err
	}
	spec := generator.Spec
	output := spec.OutputArtifacts[slices.IndexFunc(spec.OutputArtifacts,
		func(o watcherv1.OutputArtifact) bool { return o.Name == ref.Name })]
	origins := map[string]string{}
	for _, op := range output.Copy {
		alias, pattern, _ := strings.Cut(strings.TrimPrefix(op.From, "@"), "/")
		i := slices.IndexFunc(spec.Sources, func(src watcherv1.SourceReference) bool { return src.Alias == alias })
		var from *artifact
		if i >= 0 && spec.Sources[i].Kind != sourcev1.ExternalArtifactKind {
			src := spec.Sources[i]
			if from, err = s.artifactOf(ctx, b, RefTo(src.Kind, cmp.Or(src.Namespace, ref.Namespace), src.Name)); err != nil {
				return nil, err
			}
		}
		simple := len(op.Exclude) == 0 && (op.Strategy == "" || op.Strategy == watcherv1.OverwriteStrategy) &&
			spec.PathPattern == ""
		if from == nil || !simple || !from.copyTo(origins, pattern, strings.TrimPrefix(op.To, "@artifact")) {
			b.doubt(fmt.Sprintf("it reads %s, whose copy from %s cannot be followed", ref, op.From))
			return nil, nil
		}
	}
	key := fmt.Sprintf("%q", origins)
	if s.artifacts[key] == nil {
		s.artifacts[key] = &artifact{
			files: s.repository.files, paths: slices.Sorted(maps.Keys(origins)), ignore: s.repository.ignore, origins: origins,
		}
	}
	return s.artifacts[key], nil
}

// copyTo records a copy of one file, or of a folder's content ("dir/**"), and
// reports whether the pattern was one of those.
func (a *artifact) copyTo(origins map[string]string, pattern, to string) bool {
	if a.hasFile(pattern) {
		if strings.HasSuffix(to, "/") {
			to += path.Base(pattern)
		}
		origins[cleanPath(to)] = pattern
		return true
	}
	dir, recursive := strings.CutSuffix("/"+pattern, "/**")
	dir = cleanPath(dir)
	if !recursive || len(a.below(dir)) == 0 || len(a.opaque) > 0 {
		return false
	}
	for _, name := range a.below(dir) {
		if a.hasFile(name) {
			origins[cleanPath(to+"/"+strings.TrimPrefix(name, dir+"/"))] = name
		}
	}
	return true
}

// SignersOf returns the Secret with the public keys of a source that verifies signatures.
func SignersOf(source *sourcev1.GitRepository) Ref {
	return RefTo(kindSecret, source.Namespace, source.Spec.Verification.SecretRef.Name)
}
