package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
)

// StaleKeys lists the deploy keys for this path that this cluster does not use.
func (Catalog) StaleKeys() Rule {
	return Rule{IDs: []finding.ID{finding.CredentialStale}, For: Doctor, Needs: Repository, Run: staleKeys}
}

func staleKeys(p *Pass) finding.List {
	current, err := p.Plan.Credential.Current, p.Repo.Keys.Err
	switch {
	case !p.Config.Provider.Has(config.DeployKeys), p.Plan.Credential.Auth != config.DeployKey && forge.Denied(err):
		return nil
	case err != nil:
		return one(finding.CredentialStale.Unknownf("could not list the deploy keys: %v", err))
	}
	others := slices.DeleteFunc(slices.Clone(p.Repo.Keys.Value), func(key forge.Key) bool {
		return p.Plan.Credential.HasKey(key) || !creds.Serves(key.Title, p.Plan.Layout.Path) || current.Secret.Err != nil
	})
	if len(others) == 0 {
		return nil
	}
	f := finding.CredentialStale.
		Warnf("this path has %s that this cluster does not use", finding.Count(len(others), "deploy key"))
	if p.Config.Provider.Spec().Name != config.GitHub { // only GitHub says when a key was last used
		for _, key := range others {
			f = f.With(key.Title)
		}
		return one(f.Fixf("delete the keys of clusters that no longer exist, in the repository's settings"))
	}
	for _, key := range others {
		used := "never used"
		if !key.LastUsed.IsZero() {
			used = "last used " + key.LastUsed.Format(time.DateOnly)
		}
		f = f.With(fmt.Sprintf("%d  %s, %s", key.ID, key.Title, used))
	}
	return one(f.Fixf("for each cluster that no longer exists, run: gh repo deploy-key delete ID --repo %s/%s",
		p.Target.Repo.Host, p.Target.Repo))
}
