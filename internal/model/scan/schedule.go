package scan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"golang.org/x/sync/errgroup"
)

const (
	// minParallel is the number of builds from which running them in parallel pays for loading kustomize's schema.
	minParallel = 8
	// maxParallel bounds the memory of the builds that run at once.
	maxParallel = 4
)

// A job is one path to compile.
type job struct {
	key        compileKey
	spec       *kustomizev1.KustomizationSpec
	decryption decryption
}

type compileKey struct {
	artifact *artifact
	recipe   recipe
}

func newJob(a *artifact, spec *kustomizev1.KustomizationSpec, d decryption) (job, error) {
	text, err := json.Marshal(shape(spec))
	if err != nil {
		return job{}, fmt.Errorf("encode the spec for %s: %w", spec.Path, err)
	}
	return job{compileKey{a, recipe{string(text), d.wanted, d.enabled, d.id()}}, spec, d}, nil
}

// compile returns what kustomize makes of a Kustomization's path. It runs kustomize only if no earlier build fits.
func (s *scanner) compile(ctx context.Context, a *artifact, ks *kustomizev1.Kustomization) (compiled, error) {
	j, err := newJob(a, &ks.Spec, s.decryptionOf(ctx, ks))
	if err != nil {
		return compiled{}, err
	}
	if out, found := s.earlier(j); found {
		return out, nil
	}
	out, err := j.run(ctx, &globals{})
	if err == nil {
		s.keep(j, out)
	}
	return out, err
}

// earlier returns the job's result from this scan, or from the Cache.
func (s *scanner) earlier(j job) (compiled, bool) {
	if out, found := s.compiled[j.key]; found {
		return out, true
	}
	out, found := s.opts.Cache.find(j.key.recipe, j.key.artifact)
	if found {
		s.compiled[j.key] = out
	}
	return out, found
}

func (s *scanner) keep(j job, out compiled) {
	s.compiled[j.key] = out
	s.opts.Cache.add(j.key.recipe, out)
}

// compileAhead compiles the children of some builds in parallel, so that the scan then finds them done.
func (s *scanner) compileAhead(ctx context.Context, parents []Build) error {
	jobs, err := s.jobsBelow(parents)
	if err != nil || len(jobs) < minParallel {
		return err
	}
	shared, release := shareGlobals()
	defer release()
	results := make([]*compiled, len(jobs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxParallel))
	for i, j := range jobs {
		group.Go(func() error {
			out, err := j.run(ctx, shared)
			if errors.Is(err, errOwnSchema) {
				return nil // the scan compiles it when it gets there
			}
			results[i] = &out
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, out := range results {
		if out != nil {
			s.keep(jobs[i], *out)
		}
	}
	return nil
}

// jobsBelow returns the new jobs for the children of some builds. It leaves out a child
// whose source or keys may come from another build, because that may not be done yet.
func (s *scanner) jobsBelow(parents []Build) (jobs []job, err error) {
	a, err := s.checkout(&s.source.Spec)
	if err != nil {
		return nil, err
	}
	listed := map[compileKey]bool{}
	for _, parent := range parents {
		for _, obj := range parent.Objects {
			if !IsKustomization(obj) || len(s.compiled)+len(jobs) >= maxBuilds {
				continue
			}
			ks, err := s.kustomizationOf(obj)
			if err != nil || ks.Spec.KubeConfig != nil || SourceOf(ks) != s.sourceRef() ||
				s.opts.Decrypt && ks.Spec.Decryption != nil {
				continue
			}
			j, err := newJob(a, &ks.Spec, decryption{wanted: s.opts.Decrypt})
			if err != nil {
				return nil, err
			}
			if _, done := s.earlier(j); !done && !listed[j.key] {
				listed[j.key] = true
				jobs = append(jobs, j)
			}
		}
	}
	return jobs, nil
}

// kustomizationOf decodes a Kustomization as the cluster's Flux reads it.
func (s *scanner) kustomizationOf(obj Object) (*kustomizev1.Kustomization, error) {
	ks, err := decode[kustomizev1.Kustomization](obj.Unstructured)
	if err == nil && s.opts.BetaPatches {
		ks.Spec.Patches = append(ks.Spec.Patches, betaPatches(obj.Unstructured)...)
	}
	return ks, err
}
