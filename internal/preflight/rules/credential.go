package rules

import (
	"cmp"
	"errors"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
)

// Credential checks the credential that the cluster will have after the run.
func (Catalog) Credential() Rule {
	return Rule{
		IDs:   []finding.ID{finding.CredentialUsable, finding.CredentialKeys},
		For:   Install | Rotate,
		Needs: Repository,
		Run:   credential,
	}
}

func credential(p *Pass) finding.List {
	c := p.Plan.Credential
	switch {
	case c.Auth == "":
		return nil
	case p.Config.Auth != "" && p.Config.Auth.Kind() != c.Auth && p.Plan.Installs():
		return one(finding.CredentialUsable.Failf("a patch makes the source use %s, not %s", c.Auth, p.Config.Auth).
			Fixf("remove the patch from %s", p.Plan.Layout.Dir()))
	case c.Current.Secret.Err != nil:
		return one(finding.CredentialUsable.Unknownf("could not read the Git Secret: %v", c.Current.Secret.Err))
	case c.Auth == config.NoAuth && creds.WorkloadIdentity(p.Plan.Source.Spec.Provider):
		return one(finding.CredentialUsable.Passf("the source uses workload identity (provider %s), "+
			"which only the cluster can test", p.Plan.Source.Spec.Provider))
	case c.Auth == config.DeployKey && strings.HasPrefix(p.Plan.Source.Spec.URL, "ssh://git@git-codecommit."):
		return one(finding.CredentialUsable.Failf("AWS CodeCommit needs the ID of an SSH key as the user, and not git").
			Fixf("upload an RSA key to IAM, then use --url ssh://KEY-ID@HOST/PATH with --private-key-file"))
	case c.Auth == config.NoAuth && needsCredential(p):
		f := finding.CredentialUsable.
			Failf("%s is private, so the cluster cannot read it without a credential", p.Target.Repo)
		if o := p.Plan.Operator; o != nil && o.File != "" {
			return one(f.Fixf("set sync.pullSecret in %s; for a deploy key, also change sync.url to an ssh:// address", o.File))
		}
		return one(f.Fixf("use --auth deploy-key or --auth token"))
	case creds.Clashes(c.Before, c.Auth):
		return one(finding.CredentialUsable.Failf("Secret %s contains another kind of credential, "+
			"and a GitHub App needs a Secret of its own", c.Before.Name).
			Fixf("specify another Secret with --secret-name"))
	case c.Stores(config.GitHubApp):
		return storableApp(p)
	case c.NewDeployToken != "":
		return deployTokens(p)
	case c.Stores(config.Token):
		return storableToken(p)
	case c.Register != nil:
		return deployKeys(p)
	case c.Current.Test == nil && c.Why == "":
		return one(finding.CredentialUsable.Passf("the cluster's credential can read the repository"))
	}
	return nil
}

// needsCredential reports whether the repository is known not to be public, or will be created that way.
func needsCredential(p *Pass) bool {
	visibility := p.Repo.Info.Value.Visibility
	if p.Repo.Missing {
		visibility = cmp.Or(p.Config.WantedVisibility(), config.Private)
	}
	return visibility != "" && visibility != config.Public
}

// storableToken checks the token that will be stored in the cluster.
func storableToken(p *Pass) finding.List {
	const fix = "set FLUXSTRAP_CLUSTER_TOKEN to a read-only token that is meant to stay in the cluster"
	var problem string
	switch token, c := p.Repo.Token, p.Plan.Credential; {
	case c.ForCluster:
		return clusterToken(p)
	case p.Config.Auth != config.Token && c.Why != creds.Rotation:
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
	case p.Repo.Info.Value.ShortLivedToken:
		problem = "an OAuth token lasts two hours, and the sync would stop then"
	default:
		return nil
	}
	return one(finding.CredentialUsable.Isf(p.MissingAccess, "%s", problem).Fixf(fix))
}

func clusterToken(p *Pass) finding.List {
	t := p.Repo.ClusterToken
	var f finding.Finding
	switch {
	case t.ShortLived():
		f = finding.CredentialUsable.Failf("the token from %s expires within hours, and the sync would stop then", t.From)
	case p.Repo.Missing:
		return one(finding.CredentialUsable.Unknownf("the cluster's token cannot be tested until the repository exists"))
	case gitrepo.Denied(t.Read):
		f = finding.CredentialUsable.Failf("the token from %s cannot read %s", t.From, p.Target.Repo).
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
		p.Config.Provider.Spec().Needs.Read))
}

func storableApp(p *Pass) finding.List {
	switch why := p.Plan.Credential.Why; {
	case p.Repo.App == nil:
		return one(finding.CredentialUsable.
			Isf(p.MissingAccess, "the source needs a GitHub App's key (%s), and none is given", why).
			Fixf("give its ID with --app-id, and its key with FLUXSTRAP_APP_PRIVATE_KEY or --app-private-key-file; " +
				"or switch to --auth deploy-key"))
	case p.Config.Auth != config.GitHubApp && why != creds.Rotation:
		return one(finding.CredentialUsable.
			Failf("the source needs a GitHub App's key (%s), and this one is stored only if you ask for that", why).
			Fixf("add --auth github-app"))
	}
	return one(finding.CredentialUsable.
		Passf("App %d is installed on the repository, and the cluster gets its key", p.Repo.App.ID))
}

// otherAuth lists the kinds of credential that need no deploy key.
func otherAuth(p *Pass) string {
	const always = "--auth token, --auth ssh-key for a key that you register yourself, " +
		"or --auth none if the repository is public"
	if p.Config.Provider.Has(config.GitHubApps) {
		return "use --auth github-app, " + always
	}
	return "use " + always
}

func deployKeys(p *Pass) finding.List {
	spec, token, err := p.Config.Provider.Spec(), p.Repo.Token, p.Repo.Keys.Err
	mayNot := finding.CredentialKeys.Isf(p.MissingAccess, "%s may not manage deploy keys", p.Repo.AuthMethod)
	switch {
	case p.Repo.KeysDisabled:
		return one(finding.CredentialKeys.Failf("%s has deploy keys turned off", p.Target.Repo.Owner).
			Fixf("ask an owner to turn them on; or %s", otherAuth(p)))
	case p.Repo.Installation != nil && p.Repo.Installation.Permissions.Administration != "write":
		return one(mayNot.Fixf("give it the permission Administration: read and write; or %s", otherAuth(p)))
	case p.Repo.Info.Value.ReadOnlyToken, errors.Is(err, forge.ErrForbidden) && !token.OfInstallation():
		return one(mayNot.Fixf("use a token with %s; or %s", spec.Needs.Keys, otherAuth(p)))
	case err == nil && (token.ShortLived() || p.Repo.App != nil || !spec.KeyEndsWithToken):
		return one(finding.CredentialKeys.Passf("%s can see the deploy keys", p.Repo.AuthMethod))
	case err == nil && token.OAuth():
		return one(finding.CredentialKeys.
			Warnf("the token from %s is an OAuth token, and GitHub deletes the deploy key when it revokes that token",
				token.From).
			With("GitHub revokes it after a year without use, or when a user has more than ten for one app.").
			Fixf("for a cluster that must last, set GITHUB_TOKEN to a personal access token, or use a GitHub App"))
	case err == nil:
		return one(finding.CredentialKeys.
			Passf("the token can see the deploy keys; %s deletes the new key if this token is revoked", spec.Title))
	case p.Repo.AuthMethod == "":
		return nil // the check of the push reports that
	case forge.Denied(err) && token.OfInstallation():
		return one(mayNot.
			With("A workflow job's token never may. If it is an App's, the App needs Administration: read and write.").
			Fixf("give the first run a GitHub App or a personal access token, " +
				"with Contents and Administration set to read and write; later runs need neither"))
	case errors.Is(err, forge.ErrNotFound):
		return one(finding.CredentialKeys.
			Isf(p.MissingAccess, "the token's user is not an admin of %s, so it cannot add a deploy key", p.Target.Repo).
			Fixf("use an admin's token; or %s", otherAuth(p)))
	}
	return one(finding.CredentialKeys.Unknownf("could not list the deploy keys: %v", err))
}

// deployTokens checks that a deploy token can be created.
func deployTokens(p *Pass) finding.List {
	switch err := p.Repo.DeployTokens.Err; {
	case p.Repo.AuthMethod == "", p.Repo.Info.Value.ReadOnlyToken, forge.Denied(err):
		return one(finding.CredentialKeys.
			Isf(p.MissingAccess, "the cluster needs a new deploy token (%s), and you may not create one",
				p.Plan.Credential.Why).
			Fixf("%s", tokenFix(p)))
	case err != nil:
		return one(finding.CredentialKeys.Unknownf("could not list the deploy tokens: %v", err))
	}
	return one(finding.CredentialKeys.Passf("the token can see the deploy tokens"))
}
