package scan

import (
	"context"
	"errors"
	"slices"
)

// Stuck describes a root Kustomization that reads Secrets or ConfigMaps which only it applies. Flux reads them
// from the cluster before it applies anything, so it never gets as far as applying them.
type Stuck struct {
	// Inputs are those Secrets and ConfigMaps.
	Inputs []Ref
	// Variables are those that Git sets in them and the cluster does not. It is empty if one of Inputs is missing.
	Variables []string
}

// stuck builds a root again with only what the cluster has now. It returns nil if that works as well.
func (s *scanner) stuck(ctx context.Context, root Build, out compiled) *Stuck {
	own := slices.DeleteFunc(inputsOf(root), func(ref Ref) bool {
		_, inGit := s.catalog.objects[ref]
		return !inGit
	})
	if s.opts.Lookup == nil || root.Err != nil || len(own) == 0 {
		return nil
	}
	withoutGit := newScanner(s.repository.files, s.opts)
	withoutGit.strict, withoutGit.lookups = s.strict, s.lookups
	first := Build{Kustomization: root.Kustomization}
	withoutGit.finish(ctx, &first, out, false)
	missing := slices.DeleteFunc(first.Missing, func(ref Ref) bool { return !slices.Contains(own, ref) })
	switch {
	case len(missing) > 0:
		return &Stuck{Inputs: missing}
	case errors.Is(first.Err, ErrUnset):
		return &Stuck{Inputs: own, Variables: first.UnsetNames()}
	}
	return nil
}

// inputsOf returns the Secrets and ConfigMaps that a Kustomization reads for decryption and substitution.
func inputsOf(b Build) (refs []Ref) {
	ks := b.Kustomization
	if d := ks.Spec.Decryption; d != nil && d.SecretRef != nil {
		refs = append(refs, RefTo(kindSecret, ks.Namespace, d.SecretRef.Name))
	}
	if ks.Spec.PostBuild != nil {
		for _, from := range ks.Spec.PostBuild.SubstituteFrom {
			refs = append(refs, RefTo(from.Kind, ks.Namespace, from.Name))
		}
	}
	return refs
}
