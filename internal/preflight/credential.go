package preflight

import (
	"bytes"
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	"github.com/fluxcd/pkg/runtime/secrets"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

const otherAuth = "use --auth github-app, --auth token, --auth ssh-key for a key that you register yourself, or --auth none if the repository is public"

func credential(s subject) finding.List {
	c := s.plan.Credential
	switch {
	case c.Auth == "":
		return nil
	case s.Config.Auth != "" && s.Config.Auth.Kind() != c.Auth && s.plan.Rendered:
		return one(finding.CredentialUsable.Failf("a patch makes the source use %s, not %s", c.Auth, s.Config.Auth).Fixf("remove the patch from %s", s.plan.Layout.Dir()))
	case c.Current.Secret.Err != nil:
		return one(finding.CredentialUsable.Unknownf("could not read the Git Secret: %v", c.Current.Secret.Err))
	case c.Auth == config.NoAuth && creds.WorkloadIdentity(s.plan.Source.Spec.Provider):
		return one(finding.CredentialUsable.Passf("the source uses workload identity (provider %s), "+
			"which only the cluster can test", s.plan.Source.Spec.Provider))
	case c.Auth == config.DeployKey && strings.HasPrefix(s.plan.Source.Spec.URL, "ssh://git@git-codecommit."):
		return one(finding.CredentialUsable.Failf("AWS CodeCommit needs the ID of an SSH key as the user, and not git").
			Fixf("upload an RSA key to IAM, then use --url ssh://KEY-ID@HOST/PATH with --private-key-file"))
	case c.Auth == config.NoAuth && s.needsCredential():
		return one(finding.CredentialUsable.Failf("%s is private, so the cluster cannot read it with no credential", s.Target.Repo).Fixf("use --auth deploy-key or --auth token"))
	case creds.Clashes(c.Before, c.Auth):
		return one(finding.CredentialUsable.Failf("Secret %s holds another kind of credential, and a GitHub App shares its Secret with none", c.Before.Name).
			Fixf("name another with --secret-name"))
	case c.Stores(config.GitHubApp):
		return storableApp(s)
	case c.Stores(config.Token):
		return storableToken(s)
	case c.Register != nil:
		return deployKeys(s)
	case c.Current.Test == nil && c.Why == "":
		return one(finding.CredentialUsable.Passf("the cluster's credential opens the repository"))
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

func storableToken(s subject) finding.List {
	const lasting = "set FLUXSTRAP_CLUSTER_TOKEN to a read-only token that is meant to stay in the cluster"
	switch token := s.Repo.Token; {
	case s.plan.Credential.ForCluster:
		return clusterToken(s)
	case s.Config.Auth != config.Token && s.plan.Credential.Why != creds.Rotation:
		return one(finding.CredentialUsable.Failf("the source needs a token (%s), and yours is stored only when you say so", s.plan.Credential.Why).
			Fixf("%s; or add --auth token to store yours, or --auth deploy-key to move to a key", lasting))
	case token.Value == "":
		return one(finding.CredentialUsable.Isf(s.missingAccess, "there is no token to store").Fixf(lasting))
	case token.FromGH():
		return one(finding.CredentialUsable.Isf(s.missingAccess, "the GitHub CLI's login opens all that you can, and is never stored in a cluster").Fixf(lasting))
	case token.OfInstallation():
		return one(finding.CredentialUsable.Isf(s.missingAccess,
			"an App's token lasts an hour, and a workflow job's dies with the job; the sync would stop then").
			Fixf(lasting))
	case token.ShortLived():
		return one(finding.CredentialUsable.Isf(s.missingAccess,
			"an App's user token lasts eight hours, and the sync would stop then").Fixf(lasting))
	}
	return nil
}

func clusterToken(s subject) finding.List {
	const fix = "give the cluster a token that can read this repository and do nothing else (on GitHub, a fine-grained one with Contents: read)"
	switch t := s.Repo.ClusterToken; {
	case t.ShortLived():
		return one(finding.CredentialUsable.Failf("the token from %s expires within hours, and the sync would stop then",
			t.From).Fixf(fix))
	case s.Repo.Missing:
		return one(finding.CredentialUsable.Unknownf("the cluster's token cannot be tried until the repository exists"))
	case gitrepo.Denied(t.Read):
		return one(finding.CredentialUsable.Failf("the token from %s does not open %s", t.From, s.Target.Repo).
			With(gitrepo.Reason(t.Read)...).Fixf(fix))
	case t.Read != nil:
		return one(finding.CredentialUsable.Unknownf("the cluster's token could not be tried: %v", t.Read))
	case t.Pushes:
		return one(finding.CredentialUsable.Warnf("the token from %s can push, which only image automation needs", t.From).Fixf(fix))
	case !t.Expires.IsZero():
		return one(finding.TokenExpiry.Warnf("the cluster's token expires on %s", t.Expires.Format(time.DateOnly)).Fixf("before then, run again with a new one"))
	}
	return one(finding.CredentialUsable.Passf("the cluster's token can read the repository, and cannot push"))
}

func storableApp(s subject) finding.List {
	const fix = "give its ID with --app-id, and its key with FLUXSTRAP_APP_PRIVATE_KEY or --app-private-key-file"
	switch why := s.plan.Credential.Why; {
	case s.Repo.App == nil:
		return one(finding.CredentialUsable.Isf(s.missingAccess, "the source needs a GitHub App's key (%s), and none is given", why).Fixf("%s; or move to --auth deploy-key", fix))
	case s.Config.Auth != config.GitHubApp && why != creds.Rotation:
		return one(finding.CredentialUsable.Failf("the source needs a GitHub App's key (%s), and this one is stored only when you say so", why).Fixf("add --auth github-app"))
	}
	return one(finding.CredentialUsable.Passf("App %d is installed on the repository, and the cluster gets its key", s.Repo.App.ID))
}

// sharedSecret minds the others that use the Secret: with another kind of credential in it, they would stop.
func sharedSecret(s subject) finding.List {
	c := s.plan.Credential
	if c.After == nil || c.Before == nil || !c.Switches {
		return nil
	}
	users := s.plan.OtherUsers(s.State, c.Before.Name)
	if users == nil {
		return nil
	}
	return one(finding.CredentialShared.Failf("others use Secret %s, and would lose their credential", c.Before.Name).With(users...).
		Fixf("give Flux a Secret of its own with --secret-name"))
}

func rotatable(s subject) finding.List {
	c := s.plan.Credential
	unchanged := func(key string) bool {
		return c.Before != nil && c.During != nil && bytes.Equal(c.Before.Data[key], c.During.Data[key])
	}
	switch {
	case c.Auth == config.NoAuth || c.Auth == "":
		return one(finding.CredentialUsable.Failf("the source uses no Git credential, so there is none to rotate"))
	case s.Config.Auth != "" && s.Config.Auth.Kind() != c.Auth:
		return one(finding.CredentialUsable.Failf("the source uses %s, and rotate keeps the kind", c.Auth).Fixf("change it with fluxstrap install --auth %s", s.Config.Auth))
	case c.Before != nil && c.Before.Labels[flux.OwnerNameLabel] != "":
		return one(finding.CredentialUsable.Failf("Secret %s comes from Git, so Flux would put the old credential back", c.Before.Name).Fixf("change it in Git"))
	case c.Why == "" && c.Current.Secret.Err == nil:
		return one(finding.CredentialUsable.Failf("the cluster holds this very key").Fixf("name a new one with --private-key-file, or leave the flag out"))
	case c.Auth == config.Token && unchanged(sourcesecret.PasswordSecretKey):
		return one(finding.CredentialUsable.Failf("the cluster holds this very token").Fixf("set FLUXSTRAP_CLUSTER_TOKEN to the new one"))
	case c.Auth == config.GitHubApp && unchanged(secrets.KeyGitHubAppPrivateKey):
		return one(finding.CredentialUsable.Failf("the cluster holds this very key").Fixf("generate a new one in the App's settings, and give that"))
	}
	return nil
}

// credentialWorks reports on the credential as it is, where credential reports on the planned one.
func credentialWorks(s subject) finding.List {
	const fix = "fluxstrap install replaces it"
	c := s.plan.Credential
	switch test := c.Current.Test; {
	case c.Auth == config.NoAuth || c.Auth == "":
		return nil
	case c.Current.Secret.Err != nil:
		return one(finding.CredentialUsable.Unknownf("could not read the Git Secret: %v", c.Current.Secret.Err))
	case !creds.Holds(c.Before, c.Auth):
		return one(finding.CredentialUsable.Failf("the source's Secret is missing, or holds no %s", c.Auth).Fixf(fix))
	case errors.Is(test, gitrepo.ErrHostKey):
		return one(finding.CredentialHostKey.Failf("%v", test).Fixf("fluxstrap install takes the new one from the host's /meta or your known_hosts"))
	case c.Current.Rejected():
		return one(finding.CredentialUsable.Failf("%s rejects the cluster's %s", s.Target.Repo.Host, c.Auth).Fixf(fix))
	case test != nil:
		return one(finding.CredentialUsable.Unknownf("the cluster's %s could not be tried from here: %v", c.Auth, test))
	case !c.Current.Expires.IsZero() && time.Until(c.Current.Expires) < 30*24*time.Hour:
		return one(finding.TokenExpiry.Warnf("the cluster's token expires on %s", c.Current.Expires.Format(time.DateOnly)).Fixf("run fluxstrap rotate with a new one"))
	}
	return one(finding.CredentialUsable.Passf("the cluster's %s opens the repository", c.Auth))
}
