package rules

import (
	"bytes"

	"github.com/fluxcd/pkg/runtime/secrets"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
)

// Rotatable checks that there is a credential to replace, and a new one.
func (Catalog) Rotatable() Rule {
	return Rule{IDs: []finding.ID{finding.CredentialUsable}, For: Rotate, Run: rotatable}
}

func rotatable(p *Pass) finding.List {
	c := p.Plan.Credential
	rewritten := c.Before != nil && c.During != nil
	const appKey = secrets.KeyGitHubAppPrivateKey
	switch fromRegistry := p.Plan.Source != nil && !p.Install.FromGit(); {
	case fromRegistry && p.Plan.Empty():
		return one(finding.CredentialUsable.Failf("no new credential is given for %s", p.Plan.Source.Spec.URL).
			Fixf("set FLUXSTRAP_OCI_CREDS to user:password@%s", prereq.RegistryOf(p.Plan.Source.Spec.URL)))
	case fromRegistry, p.Repo.Head.Err != nil:
		return nil
	case c.Auth == config.NoAuth || c.Auth == "":
		return one(finding.CredentialUsable.Failf("the source uses no Git credential, so there is none to rotate"))
	case p.Config.Auth != "" && p.Config.Auth.Kind() != c.Auth:
		return one(finding.CredentialUsable.
			Failf("the source uses %s, and rotate does not change the kind of credential", c.Auth).
			Fixf("change it with fluxstrap install --auth %s", p.Config.Auth))
	case c.Before != nil && c.Before.Labels[flux.OwnerNameLabel] != "":
		return one(finding.CredentialUsable.
			Failf("Secret %s comes from Git, so Flux would put the old credential back", c.Before.Name).
			Fixf("change it in Git"))
	case c.Why == "" && c.Current.Secret.Err == nil:
		return one(finding.CredentialUsable.Failf("the cluster already has this key").
			Fixf("specify a new one with --private-key-file, or leave the flag out"))
	case c.Auth == config.Token && rewritten && creds.StoredToken(c.Before) == creds.StoredToken(c.During):
		return one(finding.CredentialUsable.Failf("the cluster already has this token").
			Fixf("set FLUXSTRAP_CLUSTER_TOKEN to the new one"))
	case c.Auth == config.GitHubApp && rewritten && bytes.Equal(c.Before.Data[appKey], c.During.Data[appKey]):
		return one(finding.CredentialUsable.Failf("the cluster already has this key").
			Fixf("generate a new one in the App's settings, and use that"))
	}
	return nil
}
