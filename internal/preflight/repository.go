package preflight

import (
	"cmp"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

// expiryNotice is how long before a token expires the checks warn of it.
const expiryNotice = 30 * 24 * time.Hour

func tokenExpiry(s subject) finding.List {
	c, expires := s.plan.Credential, s.Repo.Info.Value.Expires
	stored := c.Stores(config.Token) && !c.ForCluster && c.NewDeployToken == ""
	dependent := stored || c.Register != nil && s.Config.Provider.Spec().KeyEndsWithToken
	distant := time.Until(expires) > expiryNotice && !dependent
	if expires.IsZero() || distant || s.Repo.Token.ShortLived() || s.Repo.App != nil {
		return nil
	}
	f := finding.TokenExpiry.Warnf("the token expires on %s", expires.Format(time.DateOnly))
	if dependent {
		f.Summary += ", and the cluster's credential stops working then"
	}
	return one(f.Fixf("if the cluster's credential depends on this token, " +
		"run fluxstrap rotate with a new one before then"))
}

func push(s subject) finding.List {
	repo, err := s.Target.Repo, s.Repo.PushErr
	status := s.missingAccess
	if !s.plan.Commits() {
		status = finding.Unknown
	}
	switch {
	case s.Repo.Missing:
		return nil
	case s.Repo.Info.Value.Archived && s.plan.Commits():
		return one(finding.RepoPush.Failf("%s is archived, so it is read-only", repo).
			Fixf("unarchive it in its settings"))
	case err == nil:
		return one(finding.RepoPush.Passf("%s can push to %s", cmp.Or(s.Repo.AuthMethod, "anyone"), repo))
	case errors.Is(err, gitrepo.ErrSHA256): // an empty repository shows its format only here
		return one(sha256Repository(finding.RepoPush, repo))
	case s.Repo.AuthMethod == "":
		return one(finding.TokenValid.Isf(status, "no token was found, and pushing needs one").
			Fixf("%s", s.tokenFix()))
	case gitrepo.Denied(err):
		return one(finding.RepoPush.Isf(status, "%s may not push to %s", s.Repo.AuthMethod, repo).
			With(gitrepo.Reason(err)...).Fixf("%s", s.accessFix()))
	}
	return one(finding.RepoPush.Unknownf("could not ask whether %s may push: %v", s.Repo.AuthMethod, err))
}

func protection(s subject) (findings finding.List) {
	if !s.plan.Commits() || s.Config.PullRequest {
		return nil
	}
	if err := s.Repo.Rules.Err; err != nil {
		return one(finding.RepoProtected.
			Unknownf("could not read the rules of branch %s: %v", s.Target.Branch, err))
	}
	for _, rule := range s.Repo.Rules.Value {
		if rule.Admits(s.plan.Commit.Message(), s.Author.Signs()) {
			continue
		}
		f := finding.RepoProtected.
			Warnf("branch %s has a rule that may reject the push: %s", s.Target.Branch, rule.Type)
		if rule.Binding {
			f = finding.RepoProtected.
				Isf(s.missingAccess, "branch %s has a rule that rejects the push: %s", s.Target.Branch, rule.Type)
		}
		findings = append(findings, f.Fixf("%s", rule.Remedy(s.plan.Commit.Base.Commit() == "")))
	}
	return findings
}

// repositorySize compares a checkout with source-controller's memory limit.
// The controller keeps several copies of a fetch in memory.
func repositorySize(s subject) finding.List {
	for _, w := range s.plan.Workloads(s.State, s.plan.Choice) {
		limit := w.Deployment.Spec.Template.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory]
		size := s.plan.Commit.Base.Size()
		if w.Deployment.Name == flux.Source && !limit.IsZero() && size > limit.Value()/4 {
			return one(finding.RepoSize.
				Warnf("a checkout has %s, so source-controller may exceed its memory limit of %s",
					memory(size), &limit).
				Fixf("fetch less with --sparse-checkout, or raise the limit with a patch"))
		}
	}
	return nil
}
