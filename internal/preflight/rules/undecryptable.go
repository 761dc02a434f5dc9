package rules

import (
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// Undecryptable finds SOPS files for which the cluster has no key.
func (Catalog) Undecryptable() Rule {
	return Rule{
		IDs:   []finding.ID{finding.BuildDecryption},
		For:   Install | Doctor,
		Needs: Tree,
		Run:   undecryptable,
	}
}

func undecryptable(p *Pass) (findings finding.List) {
	for _, l := range p.Plan.Evidence.Undecryptable {
		status := finding.Warn
		if l.InRoot {
			status = finding.Fail
		}
		f := finding.BuildDecryption.Isf(status, "no key in the cluster can decrypt %s", where(l.Object)).
			With("it is encrypted for " + strings.Join(l.Recipients, ", ")).
			Fixf("pass that key with --sops-age-key-file, or add the cluster's key to the file with `sops " +
				"updatekeys`")
		findings = append(findings, f)
	}
	return findings
}
