package rules

import (
	"cmp"
	"errors"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

// Push checks that the user may push the commit.
func (Catalog) Push() Rule {
	return Rule{
		IDs:   []finding.ID{finding.RepoPush, finding.TokenValid},
		For:   Install,
		Needs: Repository,
		Run:   push,
	}
}

func push(p *Pass) finding.List {
	repo, err := p.Target.Repo, p.Repo.PushErr
	status := p.MissingAccess
	if !p.Plan.Pushes() {
		status = finding.Unknown
	}
	switch {
	case p.Repo.Missing:
		return nil
	case p.Repo.Info.Value.Archived && p.Plan.Pushes():
		return one(finding.RepoPush.Failf("%s is archived, so it is read-only", repo).
			Fixf("unarchive it in its settings"))
	case err == nil:
		return one(finding.RepoPush.Passf("%s can push to %s", cmp.Or(p.Repo.AuthMethod, "anyone"), repo))
	case errors.Is(err, gitrepo.ErrSHA256): // an empty repository shows its format only here
		return one(sha256Repository(finding.RepoPush, repo))
	case p.Repo.AuthMethod == "":
		return one(finding.TokenValid.Isf(status, "no token was found, and pushing needs one").
			Fixf("%s", tokenFix(p)))
	case gitrepo.Denied(err):
		return one(finding.RepoPush.Isf(status, "%s may not push to %s", p.Repo.AuthMethod, repo).
			With(gitrepo.Reason(err)...).Fixf("%s", accessFix(p)))
	}
	return one(finding.RepoPush.Unknownf("could not ask whether %s may push: %v", p.Repo.AuthMethod, err))
}
