package rules

import (
	"bytes"
	"path"
	"regexp"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// PlainSecrets finds a Secret in plain text, in a Kustomization that is set up to decrypt.
func (Catalog) PlainSecrets() Rule {
	return Rule{IDs: []finding.ID{finding.BuildPlainSecret}, For: Check, Needs: Tree, Run: plainSecrets}
}

var (
	encryptedName = regexp.MustCompile(`[.-](sops|enc|encrypted)\.`)
	credentialKey = regexp.MustCompile(`(?i)(password|passwd|token|secret|key)$`)
)

func plainSecrets(p *Pass) (findings finding.List) {
	for _, b := range p.Tree.Builds() {
		for _, o := range b.Objects {
			if b.Kustomization.Spec.Decryption == nil || o.GetKind() != kindSecret || !isPlainCredential(p, o) {
				continue
			}
			at := p.Field(o, "kind")
			findings = append(findings, finding.BuildPlainSecret.
				Warnf("%s is not encrypted, although its Kustomization decrypts with SOPS", o.Ref()).At(at.File, at.Line).
				Fixf("encrypt the file with sops; if it was pushed, also replace the credentials in it"))
		}
	}
	return findings
}

// isPlainCredential is false for a Secret that has only settings, or that gets its values from another file.
func isPlainCredential(p *Pass, o scan.Object) bool {
	content, _ := p.Tree.Files.Read(o.File) // an object's origin may be a folder
	if o.Encrypted || isKustomizationFile(o.File) ||
		bytes.Contains(content, []byte("${")) || bytes.Contains(content, []byte(sops.Marker)) {
		return false
	}
	var keys []string
	for key, value := range scan.Data(o.Unstructured) {
		if value != "" {
			keys = append(keys, key)
		}
	}
	return keys != nil && encryptedName.MatchString(path.Base(o.File)) ||
		slices.ContainsFunc(keys, credentialKey.MatchString)
}
