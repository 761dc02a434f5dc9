package rules

import (
	"cmp"
	"errors"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// RootArtifact judges the registry's answer for a root that is not in Git.
func (Catalog) RootArtifact() Rule {
	return Rule{
		IDs: []finding.ID{finding.CredentialUsable, finding.OperatorInstance},
		For: Install | Rotate,
		Run: rootArtifact,
	}
}

func rootArtifact(p *Pass) finding.List {
	source := p.Plan.Source
	const fix = "set FLUXSTRAP_OCI_CREDS to user:password@host for that registry, " +
		"or list the Secret under secrets in the config"
	switch err := p.Plan.ArtifactErr; {
	case source == nil, cmp.Or(source.Kind, sourcev1.GitRepositoryKind) == sourcev1.GitRepositoryKind:
		return nil
	case p.Command == Install && !p.Plan.Installs(), p.Command == Rotate && p.Plan.Empty(): // it was not tried
		return nil
	case err == nil:
		return one(finding.CredentialUsable.Passf("the cluster can pull %s", source.Spec.URL))
	case errors.Is(err, chart.ErrNotSupplied):
		return one(finding.CredentialUsable.Isf(p.MissingAccess, "the root's source needs Secret %s, and nothing supplies it",
			source.Spec.SecretRef.Name).Fixf(fix))
	case errors.Is(err, chart.ErrDenied) && source.Spec.SecretRef == nil:
		return one(finding.CredentialUsable.Failf("%s cannot be pulled without a credential", source.Spec.URL).
			With(err.Error()).Fixf("set sync.pullSecret in the FluxInstance, and %s", fix))
	case errors.Is(err, chart.ErrDenied):
		return one(finding.CredentialUsable.Failf("the registry rejects the cluster's credential for %s", source.Spec.URL).
			With(err.Error()).Fixf(fix))
	case errors.Is(err, chart.ErrUnreachable), errors.Is(err, state.ErrUntested), kube.Classify(err) == kube.NoPermission:
		return one(finding.CredentialUsable.Unknownf("%s could not be tried from here: %v", source.Spec.URL, err))
	default:
		return one(finding.OperatorInstance.Failf("the root's artifact cannot be pulled from %s", source.Spec.URL).
			With(err.Error()).Fixf("push the artifact, or correct sync.url and sync.ref in the FluxInstance"))
	}
}
