package rules

import (
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// FeatureLimits finds combinations of options that Flux does not support.
func (Catalog) FeatureLimits() Rule {
	return Rule{IDs: []finding.ID{finding.SyncFetch, finding.SyncFollows}, For: Install, Run: featureLimits}
}

func featureLimits(p *Pass) (findings finding.List) {
	if p.Config.Proxy != nil && p.Plan.Credential.Auth == config.DeployKey {
		findings = append(findings, finding.SyncFetch.Warnf("SSH does not go through an HTTP proxy, "+
			"so the cluster still needs direct access to the Git host").Fixf("if it has none, use auth: token"))
	}
	if p.Config.SignedCommits != nil && p.Config.SSHSigningKeyFile != "" &&
		!flux.Has(p.Plan.Components.Version, flux.SSHSignatures) {
		findings = append(findings, finding.SyncFollows.Failf("Flux %s cannot verify SSH signatures",
			p.Plan.Components.Version).Fixf("sign with --gpg-key-ring, or install Flux 2.9"))
	}
	return findings
}
