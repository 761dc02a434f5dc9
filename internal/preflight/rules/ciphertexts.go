package rules

import (
	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Ciphertexts finds SOPS files in Kustomizations that decrypt nothing.
func (Catalog) Ciphertexts() Rule {
	return Rule{IDs: []finding.ID{finding.BuildDecryption}, Needs: Tree, Run: ciphertexts}
}

func ciphertexts(p *Pass) (findings finding.List) {
	for _, b := range p.Tree.Builds() {
		if b.Kustomization.Spec.Decryption != nil {
			continue
		}
		var lines []string
		var at Place
		certainty := Shared
		for _, o := range b.Objects {
			if effect := effectOfCiphertext(o); effect != "" {
				lines = append(lines, nameOf(o)+" in "+o.File+": "+effect)
				if at.File == "" {
					at = p.Field(o, "sops")
				}
				if effect == refused {
					certainty = Certain
				}
			}
		}
		if lines == nil {
			continue
		}
		fix := "set spec.decryption in " + p.Field(b, "spec").String()
		if isRoot(p, b) {
			fix = "run install with `sops: {}` in the config or with --sops-age-key-file, " +
				"or patch spec.decryption into the root Kustomization"
		}
		findings = append(findings, p.Report(b, at, certainty, finding.BuildDecryption.
			Newf("%s has no spec.decryption, but contains %s", b.Ref(), finding.Count(len(lines), "encrypted object")).
			With(first(p, 5, lines)...).Fixf("%s", fix)))
	}
	return findings
}

const refused = "Flux refuses to apply it"

// effectOfCiphertext says what Flux does with an object if it cannot decrypt; empty if the object is in order.
func effectOfCiphertext(o scan.Object) string {
	_, hasMetadata := o.Object["sops"]
	switch {
	case !scan.IsSealed(o.Unstructured) || scan.DecryptionDisabled(o.Unstructured):
		return ""
	case hasMetadata && ssautils.IsSecret(o.Unstructured):
		return refused
	case scan.IsBuiltIn(o.GroupVersionKind().Group):
		return "Flux would store the ciphertext as the value"
	case o.IsFluxKind():
		return "the API server rejects it"
	}
	return "" // its own operator may decrypt it
}
