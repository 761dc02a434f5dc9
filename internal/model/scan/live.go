package scan

import (
	"cmp"
	"context"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// SameBuild reports whether two specs of one Kustomization yield the same objects from the same commit.
func SameBuild(a, b *kustomizev1.Kustomization) bool {
	return SourceOf(a) == SourceOf(b) && equality.Semantic.DeepEqual(buildFields(&a.Spec), buildFields(&b.Spec))
}

func buildFields(spec *kustomizev1.KustomizationSpec) *kustomizev1.KustomizationSpec {
	fields := shape(spec)
	fields.PostBuild = spec.PostBuild
	fields.Decryption = spec.Decryption
	fields.CommonMetadata = spec.CommonMetadata
	fields.KubeConfig = spec.KubeConfig
	return fields
}

// builtSpecs records the specs that have been built, by the name of their Kustomization.
type builtSpecs map[Ref][]*kustomizev1.Kustomization

// add records a spec, and reports whether it needs a build of its own.
func (built builtSpecs) add(ks *kustomizev1.Kustomization) bool {
	ref := RefTo(kustomizev1.KustomizationKind, ks.Namespace, ks.Name)
	if slices.ContainsFunc(built[ref], func(other *kustomizev1.Kustomization) bool { return SameBuild(ks, other) }) {
		return false
	}
	built[ref] = append(built[ref], ks)
	return true
}

// addLiveBuilds fills in Result.Live and Result.FromLive.
func (s *scanner) addLiveBuilds(ctx context.Context, result *Result) error {
	if len(s.opts.Live) == 0 {
		return nil
	}
	s.inLivePhase = true
	built := builtSpecs{}
	for _, b := range result.Builds() {
		if !b.SourceUnknown || s.liveSource(SourceOf(b.Kustomization)) == nil {
			built.add(b.Kustomization)
		}
	}
	for _, ks := range s.opts.Live {
		if !built.add(ks) {
			continue
		}
		b, err := s.build(ctx, ks, Object{})
		err = cmp.Or(err, ctx.Err())
		if err != nil {
			return err
		}
		result.Live = append(result.Live, b)
	}
	var err error
	result.FromLive, err = s.remainingBuilds(ctx, slices.Concat(result.Builds(), result.Live), built)
	return err
}

// remainingBuilds builds each spec that follows from the given builds and has not been built yet.
func (s *scanner) remainingBuilds(ctx context.Context, builds []Build, built builtSpecs) ([]Build, error) {
	given := len(builds)
	for i := 0; i < len(builds) && len(builds) < given+maxBuilds; i++ {
		for _, obj := range builds[i].Objects {
			if !IsKustomization(obj) {
				continue
			}
			ks, err := decode[kustomizev1.Kustomization](obj.Unstructured)
			if err != nil || !built.add(ks) {
				continue
			}
			b, err := s.build(ctx, ks, obj)
			err = cmp.Or(err, ctx.Err())
			if err != nil {
				return nil, err
			}
			builds = append(builds, b)
		}
	}
	return builds[given:], nil
}

// liveSource returns the GitRepository in the cluster that a build may use for ref, or nil.
// One that is suspended does not fetch the new commit.
func (s *scanner) liveSource(ref Ref) *sourcev1.GitRepository {
	if !s.inLivePhase {
		return nil
	}
	if _, inGit := s.catalog.get(ref); inGit {
		return nil
	}
	for _, repo := range s.opts.LiveSources {
		if ref == (RefTo(sourcev1.GitRepositoryKind, repo.Namespace, repo.Name)) && !repo.Spec.Suspend {
			return repo
		}
	}
	return nil
}
