package rules

import (
	"errors"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/clients/hostretry"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// RepositoryAccess says why the repository could not be read, if it could not.
func (Catalog) RepositoryAccess() Rule {
	return Rule{
		IDs: []finding.ID{finding.RepoAccess, finding.TokenValid, finding.CredentialHostKey},
		For: Install | Doctor | Rotate | Verify,
		Run: repository,
	}
}

func repository(p *Pass) finding.List {
	if p.Command == Rotate && p.Install.Source != nil && !p.Install.FromGit() {
		return nil
	}
	findings := readable(p)
	for i, f := range findings {
		if p.Command == Doctor && f.Status == finding.Fail { // it can work with the cluster alone
			findings[i].Status = finding.Unknown
		}
	}
	return findings
}

func readable(p *Pass) finding.List {
	repo, err := p.Target.Repo, p.Repo.Head.Err
	switch {
	case p.Repo.Missing:
		return one(finding.RepoAccess.Passf("%s will be created", repo))
	case err == nil && !p.Target.RenamedFrom.IsZero():
		return one(renamed(p))
	case err == nil:
		return nil
	case errors.Is(err, state.ErrNoRepository):
		return one(finding.RepoAccess.Unknownf("no repository is specified, so only the cluster was checked"))
	case errors.Is(err, state.ErrUntrustedHost):
		return one(untrustedHost(p))
	case errors.Is(err, state.ErrUnencrypted):
		return one(finding.TokenValid.Failf("%s would get your password unencrypted", repo.URL).
			Fixf("if you accept that, add --allow-insecure-http"))
	case errors.Is(err, gitrepo.ErrSHA256):
		return one(sha256Repository(finding.RepoAccess, repo))
	case errors.Is(err, flux.ErrLimit):
		return one(finding.RepoAccess.Failf("%s is too large to fetch", repo).With(err.Error()).
			Fixf("move the files that no cluster needs to another repository, or to Git LFS"))
	case errors.Is(err, gitrepo.ErrTemporaryFile):
		return one(finding.RepoAccess.Failf("%s could not be fetched", repo).With(err.Error()).
			Fixf("set TMPDIR to a folder that you can write, and that has room for a checkout"))
	case errors.Is(err, gitrepo.ErrNoBranch) && p.Target.Branch == "":
		return one(finding.RepoAccess.Failf("%s has several branches, and no default branch", repo).
			Fixf("specify one with --branch"))
	case errors.Is(err, gitrepo.ErrNoBranch):
		defaultBranch := strings.TrimSuffix(", "+p.Repo.Info.Value.DefaultBranch, ", ")
		return one(finding.RepoAccess.Failf("%s has no branch %s", repo, p.Target.Branch).
			Fixf("create it, or leave the branch out to use the default%s", defaultBranch))
	case errors.Is(err, hostretry.ErrHostFailed):
		return one(finding.RepoAccess.Failf("%s could not be read, because %s failed", repo, repo.Host).
			With(err.Error()).Fixf(hostretry.Advice))
	case errors.Is(err, forge.ErrRateLimited):
		return one(finding.RepoAccess.Failf("%s limits the rate of requests", repo.Host).With(err.Error()).
			Fixf("run again after that time; requests with a token have a higher limit than those without"))
	case errors.Is(err, gitrepo.ErrKeyRejected):
		return one(noKey(p))
	case errors.Is(err, gitrepo.ErrHostKey):
		return one(finding.CredentialHostKey.Failf("%s shows another key than the one in your known_hosts", repo.Host).
			Fixf("confirm its key with the host's administrator, and correct ~/.ssh/known_hosts"))
	}
	if f, refused := accessDenied(p, err); refused {
		return one(f)
	}
	return one(finding.RepoAccess.Failf("%s could not be read", repo).With(err.Error()).
		Fixf("check the connection to %s, and HTTPS_PROXY if you need a proxy; for a private CA, add --ca-file",
			repo.Host))
}

// untrustedHost is for a host that only a file, a URL or the cluster specifies. Its provider may be unknown.
func untrustedHost(p *Pass) finding.Finding {
	host, variable := p.Target.Repo.Host, "FLUXSTRAP_HOSTNAME"
	if own := p.Config.Provider.Spec().HostVariables; p.Config.Provider != "" && own != nil {
		variable = own[0]
	}
	return finding.TokenValid.
		Failf("the repository is on %s, and your token is sent only to a host that you specify "+
			"in a flag or an environment variable", host).
		Fixf("if you trust it, add --hostname %s or set %s; if it is only the SSH host, "+
			"use it as --ssh-hostname and give the HTTPS host as --hostname", host, variable)
}

// renamed refuses only a run that may be meant to create a new repository under the old name.
func renamed(p *Pass) finding.Finding {
	t := &p.Target
	f := finding.RepoAccess.Warnf("%s was renamed to %s, and the Git host redirects there", t.RenamedFrom, t.Repo)
	followed := p.Install.FromGit() && t.Is(p.Install.Source.Spec.URL)
	if p.Config.CreateRepo && !followed {
		f.Status = finding.Fail
		return f.Fixf("to use that repository with its content, specify %s; for an empty one, choose another name",
			t.Repo)
	}
	return f.Fixf("specify %s", t.Repo)
}

func noKey(p *Pass) finding.Finding {
	reason := gitrepo.Reason(p.Repo.Head.Err)
	if p.Plan != nil && p.Plan.Credential.Awaited != nil && p.MissingAccess == finding.Fail && !p.Config.PullRequest {
		return finding.RepoAccess.
			Unknownf("no key can read %s yet, so only the cluster was checked", p.Target.Repo).With(reason...)
	}
	return finding.RepoAccess.Failf("no key can read %s", p.Target.Repo.URL).With(reason...).
		Fixf("check the address; add your key to the SSH agent, specify one with --private-key-file, " +
			"or use the https:// address and GIT_PASSWORD")
}

// accessDenied explains why the host rejects the user's token or App.
func accessDenied(p *Pass, err error) (f finding.Finding, refused bool) {
	repo, app, from := p.Target.Repo, p.Repo.App, p.Repo.Token.From
	answer := &forge.Error{}
	errors.As(err, &answer)
	switch {
	case app != nil && errors.Is(err, forge.ErrBadToken):
		f = finding.TokenValid.Failf("%s rejects the key of App %d", repo.Host, app.ID).With(err.Error()).
			Fixf("check the App's ID, that the key belongs to that App, and this machine's clock")
	case app != nil && (errors.Is(err, forge.ErrNotInstalled) || errors.Is(err, forge.ErrNotFound)):
		f = finding.RepoAccess.Failf("%s does not exist, or App %d is not installed on it", repo, app.ID).
			With(err.Error()).
			Fixf("check the name, and give the App access to this repository in the settings of %s", repo.Owner)
	case p.Repo.AuthMethod == "" && (forge.Denied(err) || errors.Is(err, forge.ErrBadToken) || gitrepo.Denied(err)):
		f = finding.TokenValid.Failf("no token was found, and %s is not public", repo).Fixf("%s", tokenFix(p))
	case errors.Is(err, forge.ErrBadToken):
		f = finding.TokenValid.Failf("%s rejects the token from %s: it is mistyped, expired or revoked", repo.Host, from).
			Fixf("%s", tokenFix(p))
	case errors.Is(err, forge.ErrSSO):
		f = finding.TokenValid.Failf("the token is not authorised for the single sign-on of %s", repo.Owner).
			Fixf("authorise it at %s", answer.SSOLink)
	case errors.Is(err, forge.ErrNotFound) && answer.Scopes != nil && !slices.Contains(answer.Scopes, "repo"):
		f = finding.TokenValid.Failf("the token lacks the repo scope, which it needs to see a private repository "+
			"(its scopes: %s)", strings.Join(answer.Scopes, ", ")).Fixf("%s", tokenFix(p))
	case errors.Is(err, forge.ErrNotFound):
		f = finding.RepoAccess.Failf("%s does not exist, or is hidden from this token", repo).
			Fixf("check the name, and that the token has access to this repository; or create it with --create-repo")
	case errors.Is(err, forge.ErrForbidden):
		f = finding.TokenValid.Failf("%s does not let %s see %s", repo.Host, p.Repo.AuthMethod, repo).
			With(err.Error()).Fixf("%s", tokenFix(p))
	case gitrepo.Denied(err) && !p.Config.Provider.Has(config.Repositories):
		f = finding.TokenValid.Failf("%s does not exist, or the token from %s cannot read it", repo, from).
			With(gitrepo.Reason(err)...).Fixf("check the address and the token; %s", usernameFix(repo.Host))
	case gitrepo.Denied(err):
		f = finding.TokenValid.Failf("%s may see %s but not fetch it", p.Repo.AuthMethod, repo).
			With(gitrepo.Reason(err)...).Fixf("%s", accessFix(p))
	}
	return f, f.ID != ""
}

func usernameFix(host string) string {
	if host == "bitbucket.org" {
		return "set --username to x-bitbucket-api-token-auth for an API token, or to x-token-auth for an access token"
	}
	return "some servers also check --username, and a user name in the address is not used"
}
