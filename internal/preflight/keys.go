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

// otherAuth lists the kinds of credential that need no deploy key.
func (s subject) otherAuth() string {
	const always = "--auth token, --auth ssh-key for a key that you register yourself, " +
		"or --auth none if the repository is public"
	if s.Config.Provider.Has(config.GitHubApps) {
		return "use --auth github-app, " + always
	}
	return "use " + always
}

func deployKeys(s subject) finding.List {
	spec, token, err := s.Config.Provider.Spec(), s.Repo.Token, s.Repo.Keys.Err
	mayNot := finding.CredentialKeys.Isf(s.missingAccess, "%s may not manage deploy keys", s.Repo.AuthMethod)
	switch {
	case s.Repo.KeysDisabled:
		return one(finding.CredentialKeys.Failf("%s has deploy keys turned off", s.Target.Repo.Owner).
			Fixf("ask an owner to turn them on; or %s", s.otherAuth()))
	case s.Repo.Installation != nil && s.Repo.Installation.Permissions.Administration != "write":
		return one(mayNot.Fixf("give it the permission Administration: read and write; or %s", s.otherAuth()))
	case s.Repo.Info.Value.ReadOnlyToken, errors.Is(err, forge.ErrForbidden) && !token.OfInstallation():
		return one(mayNot.Fixf("use a token with %s; or %s", spec.Needs.Keys, s.otherAuth()))
	case err == nil && (token.ShortLived() || s.Repo.App != nil || !spec.KeyEndsWithToken):
		return one(finding.CredentialKeys.Passf("%s can see the deploy keys", s.Repo.AuthMethod))
	case err == nil && token.OAuth():
		return one(finding.CredentialKeys.
			Warnf("the token from %s is an OAuth token, and GitHub deletes the deploy key when it revokes that token",
				token.From).
			With("GitHub revokes it after a year without use, or when a user has more than ten for one app.").
			Fixf("for a cluster that must last, set GITHUB_TOKEN to a personal access token, or use a GitHub App"))
	case err == nil:
		return one(finding.CredentialKeys.
			Passf("the token can see the deploy keys; %s deletes the new key if this token is revoked", spec.Title))
	case s.Repo.AuthMethod == "":
		return nil // the check of the push reports that
	case forge.Denied(err) && token.OfInstallation():
		return one(mayNot.
			With("A workflow job's token never may. If it is an App's, the App needs Administration: read and write.").
			Fixf("give the first run a GitHub App or a personal access token, " +
				"with Contents and Administration set to read and write; later runs need neither"))
	case errors.Is(err, forge.ErrNotFound):
		return one(finding.CredentialKeys.
			Isf(s.missingAccess, "the token's user is not an admin of %s, so it cannot add a deploy key", s.Target.Repo).
			Fixf("use an admin's token; or %s", s.otherAuth()))
	}
	return one(finding.CredentialKeys.Unknownf("could not list the deploy keys: %v", err))
}

// deployTokens checks that a deploy token can be created.
func deployTokens(s subject) finding.List {
	switch err := s.Repo.DeployTokens.Err; {
	case s.Repo.AuthMethod == "", s.Repo.Info.Value.ReadOnlyToken, forge.Denied(err):
		return one(finding.CredentialKeys.
			Isf(s.missingAccess, "the cluster needs a new deploy token (%s), and you may not create one",
				s.plan.Credential.Why).
			Fixf("%s", s.tokenFix()))
	case err != nil:
		return one(finding.CredentialKeys.Unknownf("could not list the deploy tokens: %v", err))
	}
	return one(finding.CredentialKeys.Passf("the token can see the deploy tokens"))
}

func hostKey(s subject) finding.List {
	c := s.plan.Credential
	hosts, err := c.Current.HostKeys.Value, c.Current.HostKeys.Err
	switch {
	case c.Auth != config.DeployKey:
		return nil
	case err != nil && c.Current.Key == nil:
		return one(finding.CredentialHostKey.
			Failf("the SSH host could not be reached, and its key is neither published nor in your known_hosts").
			With(err.Error()).
			Fixf("check --ssh-hostname, add the host to ~/.ssh/known_hosts, or use HTTPS with --auth token"))
	case !c.NewHostKeys:
		return nil
	case c.HostKeyChanged && hosts.Scanned:
		return one(finding.CredentialHostKey.
			Failf("%s shows another key than the cluster knows: %s", hosts.Address, ssh.FingerprintSHA256(hosts.Keys[0])).
			Fixf("confirm that key with the host's administrator, add it to ~/.ssh/known_hosts, and run again"))
	case c.HostKeyChanged:
		return one(finding.CredentialHostKey.Warnf("the key of %s has changed; "+
			"the cluster gets the one that the host publishes or that your known_hosts contains", hosts.Address))
	case hosts.Scanned:
		return one(finding.CredentialHostKey.
			Warnf("the host key of %s is not in your known_hosts, and is trusted on first use: %s",
				hosts.Address, ssh.FingerprintSHA256(hosts.Keys[0])).
			Fixf("compare this fingerprint with the one that the host's administrator publishes"))
	}
	return nil
}

// staleKeys lists the other deploy keys for this path. Such a key may belong to a deleted cluster, or to a running
// one on the same path. Only a person can tell which.
func staleKeys(s subject) finding.List {
	current, err := s.plan.Credential.Current, s.Repo.Keys.Err
	switch {
	case !s.Config.Provider.Has(config.DeployKeys), s.plan.Credential.Auth != config.DeployKey && forge.Denied(err):
		return nil
	case err != nil:
		return one(finding.CredentialStale.Unknownf("could not list the deploy keys: %v", err))
	}
	others := slices.DeleteFunc(slices.Clone(s.Repo.Keys.Value), func(key forge.Key) bool {
		inUse := current.Key != nil && key.Fingerprint() == ssh.FingerprintSHA256(current.Key.PublicKey())
		return inUse || !creds.Serves(key.Title, s.plan.Layout.Path) || current.Secret.Err != nil
	})
	if len(others) == 0 {
		return nil
	}
	f := finding.CredentialStale.
		Warnf("this path has %s that this cluster does not use", finding.Count(len(others), "deploy key"))
	if s.Config.Provider.Spec().Name != config.GitHub { // only GitHub says when a key was last used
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
		s.Target.Repo.Host, s.Target.Repo))
}
