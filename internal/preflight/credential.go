package preflight

import (
	"bytes"
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/secrets"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

func credential(s subject) finding.List {
	c := s.plan.Credential
	switch {
	case c.Auth == "":
		return nil
	case s.Config.Auth != "" && s.Config.Auth.Kind() != c.Auth && s.plan.Rendered:
		return one(finding.CredentialUsable.Failf("a patch makes the source use %s, not %s", c.Auth, s.Config.Auth).
			Fixf("remove the patch from %s", s.plan.Layout.Dir()))
	case c.Current.Secret.Err != nil:
		return one(finding.CredentialUsable.Unknownf("could not read the Git Secret: %v", c.Current.Secret.Err))
	case c.Auth == config.NoAuth && creds.WorkloadIdentity(s.plan.Source.Spec.Provider):
		return one(finding.CredentialUsable.Passf("the source uses workload identity (provider %s), "+
			"which only the cluster can test", s.plan.Source.Spec.Provider))
	case c.Auth == config.DeployKey && strings.HasPrefix(s.plan.Source.Spec.URL, "ssh://git@git-codecommit."):
		return one(finding.CredentialUsable.Failf("AWS CodeCommit needs the ID of an SSH key as the user, and not git").
			Fixf("upload an RSA key to IAM, then use --url ssh://KEY-ID@HOST/PATH with --private-key-file"))
	case c.Auth == config.NoAuth && s.needsCredential():
		f := finding.CredentialUsable.Failf("%s is private, so the cluster cannot read it without a credential", s.Target.Repo)
		if o := s.plan.Operator; o != nil && o.File != "" {
			return one(f.Fixf("set sync.pullSecret in %s; for a deploy key, also change sync.url to an ssh:// address", o.File))
		}
		return one(f.Fixf("use --auth deploy-key or --auth token"))
	case creds.Clashes(c.Before, c.Auth):
		return one(finding.CredentialUsable.Failf("Secret %s contains another kind of credential, "+
			"and a GitHub App needs a Secret of its own", c.Before.Name).
			Fixf("specify another Secret with --secret-name"))
	case c.Stores(config.GitHubApp):
		return storableApp(s)
	case c.NewDeployToken != "":
		return deployTokens(s)
	case c.Stores(config.Token):
		return storableToken(s)
	case c.Register != nil:
		return deployKeys(s)
	case c.Current.Test == nil && c.Why == "":
		return one(finding.CredentialUsable.Passf("the cluster's credential can read the repository"))
	}
	return nil
}

// needsCredential reports whether the repository is known not to be public, or will be created that way.
func (s subject) needsCredential() bool {
	visibility := s.Repo.Info.Value.Visibility
	if s.Repo.Missing {
		visibility = cmp.Or(s.Config.WantedVisibility(), config.Private)
	}
	return visibility != "" && visibility != config.Public
}

// storableToken checks the token that will be stored in the cluster.
func storableToken(s subject) finding.List {
	const fix = "set FLUXSTRAP_CLUSTER_TOKEN to a read-only token that is meant to stay in the cluster"
	var problem string
	switch token, c := s.Repo.Token, s.plan.Credential; {
	case c.ForCluster:
		return clusterToken(s)
	case s.Config.Auth != config.Token && c.Why != creds.Rotation:
		return one(finding.CredentialUsable.
			Failf("the source needs a token (%s), and yours is stored only if you ask for that", c.Why).
			Fixf("%s; or add --auth token to store yours, or --auth deploy-key to switch to a key", fix))
	case token.Value == "":
		problem = "there is no token to store"
	case token.FromGH():
		problem = "the GitHub CLI's login has all your access, and is never stored in a cluster"
	case token.OfInstallation():
		problem = "an App's token lasts an hour, and a workflow job's ends with the job; the sync would stop then"
	case token.ShortLived():
		problem = "an App's user token lasts eight hours, and the sync would stop then"
	case s.Repo.Info.Value.ShortLivedToken:
		problem = "an OAuth token lasts two hours, and the sync would stop then"
	default:
		return nil
	}
	return one(finding.CredentialUsable.Isf(s.missingAccess, "%s", problem).Fixf(fix))
}

func clusterToken(s subject) finding.List {
	t := s.Repo.ClusterToken
	var f finding.Finding
	switch {
	case t.ShortLived():
		f = finding.CredentialUsable.Failf("the token from %s expires within hours, and the sync would stop then", t.From)
	case s.Repo.Missing:
		return one(finding.CredentialUsable.Unknownf("the cluster's token cannot be tested until the repository exists"))
	case gitrepo.Denied(t.Read):
		f = finding.CredentialUsable.Failf("the token from %s cannot read %s", t.From, s.Target.Repo).
			With(gitrepo.Reason(t.Read)...)
	case t.Read != nil:
		return one(finding.CredentialUsable.Unknownf("the cluster's token could not be tested: %v", t.Read))
	case t.Pushes:
		f = finding.CredentialUsable.Warnf("the token from %s can push, which only image automation needs", t.From)
	case !t.Expires.IsZero():
		return one(clusterTokenExpires(t.Expires).Fixf("before then, run again with a new one"))
	default:
		return one(finding.CredentialUsable.Passf("the cluster's token can read the repository, and cannot push"))
	}
	return one(f.Fixf("give the cluster a token for this repository that has only %s",
		s.Config.Provider.Spec().Needs.Read))
}

func clusterTokenExpires(date time.Time) finding.Finding {
	return finding.TokenExpiry.Warnf("the cluster's token expires on %s", date.Format(time.DateOnly))
}

func storableApp(s subject) finding.List {
	switch why := s.plan.Credential.Why; {
	case s.Repo.App == nil:
		return one(finding.CredentialUsable.
			Isf(s.missingAccess, "the source needs a GitHub App's key (%s), and none is given", why).
			Fixf("give its ID with --app-id, and its key with FLUXSTRAP_APP_PRIVATE_KEY or --app-private-key-file; " +
				"or switch to --auth deploy-key"))
	case s.Config.Auth != config.GitHubApp && why != creds.Rotation:
		return one(finding.CredentialUsable.
			Failf("the source needs a GitHub App's key (%s), and this one is stored only if you ask for that", why).
			Fixf("add --auth github-app"))
	}
	return one(finding.CredentialUsable.
		Passf("App %d is installed on the repository, and the cluster gets its key", s.Repo.App.ID))
}

// sharedSecret protects the other objects that use the Secret.
// They would fail with another kind of credential in it, or with one for another repository.
func sharedSecret(s subject) finding.List {
	c := s.plan.Credential
	var users []string
	switch {
	case c.Before == nil:
	case c.After != nil && c.Switches:
		users = s.plan.OtherUsers(s.State, c.Before.Name)
	case c.Moves && c.Why != "" && creds.Holds(c.Before, c.Auth):
		users = s.plan.StrandedUsers(s.State, c.Before.Name)
	}
	if users == nil {
		return nil
	}
	return one(finding.CredentialShared.
		Failf("other objects use Secret %s, and would lose their credential", c.Before.Name).With(users...).
		Fixf("give Flux a Secret of its own with --secret-name"))
}

func rotatable(s subject) finding.List {
	c := s.plan.Credential
	rewritten := c.Before != nil && c.During != nil
	const appKey = secrets.KeyGitHubAppPrivateKey
	switch {
	case c.Auth == config.NoAuth || c.Auth == "":
		return one(finding.CredentialUsable.Failf("the source uses no Git credential, so there is none to rotate"))
	case s.Config.Auth != "" && s.Config.Auth.Kind() != c.Auth:
		return one(finding.CredentialUsable.
			Failf("the source uses %s, and rotate does not change the kind of credential", c.Auth).
			Fixf("change it with fluxstrap install --auth %s", s.Config.Auth))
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

// credentialWorks checks the credential that the cluster has now. The check named credential is for the planned one.
func credentialWorks(s subject) finding.List {
	const fix = "run fluxstrap install to replace it"
	c := s.plan.Credential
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
		return one(finding.CredentialUsable.Failf("%s rejects the cluster's %s", s.Target.Repo.Host, c.Auth).Fixf(fix))
	case test != nil:
		return one(finding.CredentialUsable.
			Unknownf("the cluster's %s could not be tested from this machine: %v", c.Auth, test))
	case !c.Current.Expires.IsZero() && time.Until(c.Current.Expires) < expiryNotice:
		return one(clusterTokenExpires(c.Current.Expires).Fixf("run fluxstrap rotate with a new one"))
	}
	return one(finding.CredentialUsable.Passf("the cluster's %s can read the repository", c.Auth))
}
