package rules

import (
	"errors"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// TrustedHead refuses a run that would get a commit into the cluster although Flux rejects its signature.
func (Catalog) TrustedHead() Rule {
	return Rule{IDs: []finding.ID{finding.SyncSignature}, For: Install | Uninstall, Run: trustedHead}
}

func trustedHead(p *Pass) finding.List {
	commit, trust := p.Plan.Commit, p.Plan.Trust
	head, untrusted := errors.AsType[*gitrepo.UntrustedHead](commit.Author.CheckParent(commit.Base))
	signsOnTop := untrusted && p.Plan.Commits()
	switch {
	case !signsOnTop && !trust.Bypassed:
		return nil
	case trust.Unreadable != nil:
		return one(finding.SyncSignature.
			Failf("the signature of commit %.7s cannot be verified, because the trusted keys cannot be read",
				commit.Base.Commit()).
			With(trust.Unreadable.Error()).Fixf("run again as a user who may read that Secret"))
	case signsOnTop:
		return one(step.Untrusted(head))
	}

	f := step.Untrusted(&gitrepo.UntrustedHead{Branch: commit.Base.Branch, Commit: commit.Base.Commit()})
	f.Details = []string{"This run would apply objects from that commit, without Flux's verification."}
	if source := p.Install.Source; p.Plan.RemovesFromSource("spec.verify") {
		f = f.With("That commit has no spec.verify on the GitRepository. To stop verifying signatures on purpose, run:",
			removeFieldCommand(source.Kind, source, "spec.verify"))
	}
	return one(f)
}
