package rules

import (
	"errors"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
)

// CredentialWorks checks the credential that the cluster has now.
func (Catalog) CredentialWorks() Rule {
	return Rule{
		IDs:   []finding.ID{finding.CredentialUsable, finding.CredentialHostKey},
		For:   Doctor,
		Needs: Repository,
		Run:   credentialWorks,
	}
}

func credentialWorks(p *Pass) finding.List {
	const fix = "run fluxstrap install to replace it"
	c := p.Plan.Credential
	switch test := c.Current.Test; {
	case c.Auth == config.NoAuth || c.Auth == "":
		return nil
	case c.Current.Secret.Err != nil:
		return one(finding.CredentialUsable.Unknownf("could not read the Git Secret: %v", c.Current.Secret.Err))
	case !creds.Holds(c.Before, c.Auth):
		return one(finding.CredentialUsable.Failf("the source's Secret is missing, or contains no %s", c.Auth).Fixf(fix))
	case errors.Is(test, gitrepo.ErrHostKey):
		return one(finding.CredentialHostKey.Failf("%v", test).
			Fixf("run fluxstrap install, which takes the new key from the host's API or your known_hosts"))
	case c.Current.Rejected():
		return one(finding.CredentialUsable.Failf("%s rejects the cluster's %s", p.Target.Repo.Host, c.Auth).Fixf(fix))
	case test != nil:
		return one(finding.CredentialUsable.
			Unknownf("the cluster's %s could not be tested from this machine: %v", c.Auth, test))
	case !c.Current.Expires.IsZero() && time.Until(c.Current.Expires) < expiryNotice:
		return one(clusterTokenExpires(c.Current.Expires).Fixf("run fluxstrap rotate with a new one"))
	}
	return one(finding.CredentialUsable.Passf("the cluster's %s can read the repository", c.Auth))
}
