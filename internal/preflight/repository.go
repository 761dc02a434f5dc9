package preflight

import (
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

const tokenFix = "set GITHUB_TOKEN to a classic token with the repo scope, or a fine-grained one with Contents and Administration set to read and write"

func repository(s subject) finding.List {
	repo, err := s.Target.Repo, s.Repo.Head.Err
	answer := &forge.Error{}
	errors.As(err, &answer)
	switch {
	case s.Repo.Missing:
		return one(finding.RepoAccess.Passf("%s will be created", repo))
	case err == nil:
		return nil
	case errors.Is(err, facts.ErrNoRepository):
		return one(finding.RepoAccess.Unknownf("no repository is named, so only the cluster was checked"))
	case errors.Is(err, facts.ErrUntrustedHost):
		return one(finding.TokenValid.Failf("the repository is on %s, and a token goes only to a host that you name yourself", repo.Host).
			Fixf("if that is your GitHub Enterprise, add --hostname %s or set FLUXSTRAP_HOSTNAME; if it is only its SSH host, --ssh-hostname too", repo.Host))
	case s.Repo.Token.Value == "" && (forge.Denied(err) || errors.Is(err, forge.ErrBadToken) || gitrepo.Denied(err)):
		return one(finding.TokenValid.Failf("no GitHub token was found, and %s is not public", repo).Fixf(tokenFix))
	case errors.Is(err, forge.ErrBadToken):
		return one(finding.TokenValid.Failf("%s rejects the token from %s: it is mistyped, expired or revoked", repo.Host, s.Repo.Token.From).Fixf(tokenFix))
	case errors.Is(err, forge.ErrSSO):
		return one(finding.TokenValid.Failf("the token is not authorised for the single sign-on of %s", repo.Owner).Fixf("authorise it at %s", answer.SSOLink))
	case errors.Is(err, forge.ErrNotFound) && answer.Scopes != nil && !slices.Contains(answer.Scopes, "repo"):
		return one(finding.TokenValid.Failf("the token lacks the repo scope, without which it sees no private repository (its scopes: %s)", strings.Join(answer.Scopes, ", ")).Fixf(tokenFix))
	case errors.Is(err, forge.ErrNotFound):
		return one(finding.RepoAccess.Failf("%s does not exist, or is hidden from this token; GitHub answers alike for both", repo).
			Fixf("check the name, and that the token is granted this repository; or create it with --create-repo"))
	case errors.Is(err, gitrepo.ErrNoBranch):
		return one(finding.RepoAccess.Failf("%s has no branch %s", repo, s.Target.Branch).
			Fixf("create it, or leave the branch out to use the default, %s", s.Repo.Info.Value.DefaultBranch))
	case gitrepo.Denied(err):
		return one(finding.TokenValid.Failf("the token may see %s but not fetch it", repo).Fixf("give it the permission Contents: read and write"))
	}
	return one(finding.RepoAccess.Failf("%s could not be read", repo).With(err.Error()).
		Fixf("check the way to %s (HTTPS_PROXY is obeyed); for a private CA, add --ca-file", repo.Host))
}

func tokenExpiry(s subject) finding.List {
	expires := s.Repo.Info.Value.Expires
	if expires.IsZero() || time.Until(expires) > 30*24*time.Hour && s.plan.Credential.Why == "" || s.Repo.Token.ShortLived() {
		return nil
	}
	f := finding.TokenExpiry.Warnf("the token expires on %s", expires.Format(time.DateOnly))
	if s.plan.Credential.Why != "" {
		f.Summary += ", and the cluster's credential dies with it"
	}
	return one(f.Fixf("before then, run fluxstrap rotate with a new token, if this one made the cluster's key or is stored there"))
}

func push(s subject) finding.List {
	repo, err := s.Target.Repo, s.Repo.Push
	status := s.lacks
	if len(s.plan.Edits) == 0 {
		status = finding.Unknown
	}
	switch {
	case s.Repo.Missing:
		return nil
	case s.Repo.Info.Value.Archived && len(s.plan.Edits) > 0:
		return one(finding.RepoPush.Failf("%s is archived, and so read-only", repo).Fixf("unarchive it in its settings"))
	case err == nil:
		return one(finding.RepoPush.Passf("the token can push to %s", repo))
	case s.Repo.Token.Value == "":
		return one(finding.TokenValid.Isf(status, "no GitHub token was found, and pushing takes one").Fixf(tokenFix))
	case gitrepo.Denied(err):
		return one(finding.RepoPush.Isf(status, "the token may not push to %s", repo).
			Fixf("its user needs write access; a fine-grained token also the permission Contents: read and write, a classic one the repo scope"))
	}
	return one(finding.RepoPush.Unknownf("could not ask whether the token may push: %v", err))
}

func protection(s subject) (findings finding.List) {
	if len(s.plan.Edits) == 0 {
		return nil
	}
	if err := s.Repo.Rules.Err; err != nil {
		return one(finding.RepoProtected.Unknownf("could not read the rules of branch %s: %v", s.Target.Branch, err))
	}
	for _, rule := range s.Repo.Rules.Value {
		if rule.Admits(s.plan.Message, s.Author.Signs()) {
			continue
		}
		f := finding.RepoProtected.Warnf("branch %s has a rule that may reject the push: %s", s.Target.Branch, rule.Type)
		if rule.Binding {
			f = finding.RepoProtected.Isf(s.lacks, "branch %s has a rule that rejects the push: %s", s.Target.Branch, rule.Type)
		}
		findings = append(findings, f.Fixf("%s", rule.Remedy()))
	}
	return findings
}

// repositorySize compares a checkout with source-controller's memory limit. It holds a fetch in memory, more than once over.
func repositorySize(s subject) finding.List {
	for _, w := range s.plan.Workloads(s.Facts, s.plan.Choice) {
		limit := w.Deployment.Spec.Template.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory]
		if size := s.plan.Head.Size(); w.Deployment.Name == flux.Source && !limit.IsZero() && size > limit.Value()/4 {
			return one(finding.RepoSize.Warnf("a checkout holds %s, which puts source-controller's memory limit of %s at risk", memory(size), &limit).
				Fixf("fetch less with --sparse-checkout, or raise the limit with a patch"))
		}
	}
	return nil
}
