package step

import (
	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

// Untrusted explains why fluxstrap builds on no commit that Flux rejects.
func Untrusted(head *gitrepo.UntrustedHead) finding.Finding {
	return finding.SyncSignature.Failf("%v", head).
		With("Flux verifies only the last commit, so a signed commit on top would make it apply this one too.").
		Fixf("review the commits on %s since the last trusted one, and revert what you do not want; "+
			"then push a commit that you sign yourself (git commit --allow-empty -S), and run again", head.Branch)
}
