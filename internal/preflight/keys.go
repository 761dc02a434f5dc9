package preflight

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/forge"
)

func deployKeys(s subject) finding.List {
	switch err := s.Repo.Keys.Err; {
	case s.Repo.KeysDisabled:
		return one(finding.CredentialKeys.Failf("%s has deploy keys turned off", s.Target.Repo.Owner).Fixf("have an owner turn them on; or %s", otherAuth))
	case s.Repo.Installation != nil && s.Repo.Installation.Permissions.Administration != "write":
		return one(finding.CredentialKeys.Isf(s.missingAccess, "the App may not manage deploy keys").Fixf("give it the permission Administration: read and write; or %s", otherAuth))
	case err == nil && (s.Repo.Token.ShortLived() || s.Repo.App != nil || !s.Config.Provider.Spec().KeyEndsWithToken):
		return one(finding.CredentialKeys.Passf("%s can see the deploy keys", s.Repo.AuthMethod))
	case err == nil && s.Repo.Token.OAuth():
		return one(finding.CredentialKeys.
			Warnf("the token from %s is an OAuth token, and GitHub deletes the deploy key when it revokes that token",
				s.Repo.Token.From).
			With("GitHub revokes it after a year without use, or when a user has more than ten for one app.").
			Fixf("for a cluster that must last, set GITHUB_TOKEN to a personal access token, or use a GitHub App"))
	case err == nil:
		return one(finding.CredentialKeys.Passf("the token can see the deploy keys; revoking it will delete the key that it makes"))
	case s.Repo.AuthMethod == "":
		return nil // the check of the push says so
	case forge.Denied(err) && s.Repo.Token.OfInstallation():
		return one(finding.CredentialKeys.Isf(s.missingAccess, "the token may not manage deploy keys").
			With("A workflow job's token never may. If it is an App's, the App needs Administration: read and write.").
			Fixf("give the first run a GitHub App or a personal access token, with Contents and Administration set to read and write; later runs need none"))
	case errors.Is(err, forge.ErrNotFound):
		return one(finding.CredentialKeys.Isf(s.missingAccess, "the token's user is no admin of %s, so it cannot add a deploy key", s.Target.Repo).Fixf("use an admin's token; or %s", otherAuth))
	case errors.Is(err, forge.ErrForbidden):
		return one(finding.CredentialKeys.Isf(s.missingAccess, "the token may not manage deploy keys").Fixf("give it the permission Administration: read and write; or %s", otherAuth))
	default:
		return one(finding.CredentialKeys.Unknownf("could not list the deploy keys: %v", err))
	}
}

func hostKey(s subject) finding.List {
	c := s.plan.Credential
	hosts := c.Current.HostKeys
	switch {
	case c.Auth != config.DeployKey:
		return nil
	case hosts.Err != nil && c.Current.Key == nil:
		return one(finding.CredentialHostKey.Failf("the SSH host's key is not published, not in your known_hosts, and could not be asked for").With(hosts.Err.Error()).
			Fixf("check --ssh-hostname, add the host to ~/.ssh/known_hosts, or use HTTPS with --auth token"))
	case !c.NewHostKeys:
		return nil
	case c.HostKeyChanged && hosts.Value.Scanned:
		return one(finding.CredentialHostKey.Failf("%s shows another key than the cluster knows: %s", hosts.Value.Address, ssh.FingerprintSHA256(hosts.Value.Keys[0])).
			Fixf("confirm that key with the host's admin, add it to ~/.ssh/known_hosts, and run again"))
	case c.HostKeyChanged:
		return one(finding.CredentialHostKey.Warnf("the key of %s has changed; the cluster gets the one that the host publishes or that your known_hosts holds", hosts.Value.Address))
	case hosts.Value.Scanned:
		return one(finding.CredentialHostKey.Warnf("%s publishes no host key, so the one that it shows is trusted: %s", hosts.Value.Address, ssh.FingerprintSHA256(hosts.Value.Keys[0])).
			Fixf("compare it with what the host's admin has"))
	}
	return nil
}

// staleKeys lists other keys for this path. A rebuilt cluster leaves one, and so does a live twin: only a person can tell.
func staleKeys(s subject) finding.List {
	if !s.Config.Provider.Has(config.DeployKeys) || s.plan.Credential.Auth != config.DeployKey && forge.Denied(s.Repo.Keys.Err) {
		return nil
	} else if s.Repo.Keys.Err != nil {
		return one(finding.CredentialStale.Unknownf("could not list the deploy keys: %v", s.Repo.Keys.Err))
	}
	current := s.plan.Credential.Current
	others := slices.DeleteFunc(slices.Clone(s.Repo.Keys.Value), func(key forge.Key) bool {
		inUse := current.Key != nil && key.Fingerprint() == ssh.FingerprintSHA256(current.Key.PublicKey())
		return inUse || !creds.Serves(key, s.plan.Layout.Path) || current.Secret.Err != nil
	})
	if len(others) == 0 {
		return nil
	}
	f := finding.CredentialStale.Warnf("this path has %s that this cluster does not use", finding.Count(len(others), "deploy key"))
	for _, key := range others {
		used := "never used"
		if !key.LastUsed.IsZero() {
			used = "last used " + key.LastUsed.Format(time.DateOnly)
		}
		f = f.With(fmt.Sprintf("%d  %s, %s", key.ID, key.Title, used))
	}
	if s.Config.Provider.Spec().Name != config.GitHub {
		return one(f.Fixf("delete each whose cluster is gone, in the repository's settings"))
	}
	return one(f.Fixf("for each whose cluster is gone: gh repo deploy-key delete ID --repo %s/%s", s.Target.Repo.Host, s.Target.Repo))
}
