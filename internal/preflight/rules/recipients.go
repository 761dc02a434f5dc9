package rules

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Recipients finds a SOPS file that seems to be encrypted for another cluster's age key. The files do not say which
// keys a cluster has, so it compares the file with .sops.yaml, or else with the cluster's other files.
func (Catalog) Recipients() Rule {
	return Rule{IDs: []finding.ID{finding.BuildDecryption}, For: Check, Needs: Tree, Run: recipients}
}

func recipients(p *Pass) (findings finding.List) {
	var secrets []scan.Ref
	sealed := map[scan.Ref][]scan.Object{}
	for _, b := range p.Tree.Builds() {
		d := b.Kustomization.Spec.Decryption
		for _, o := range b.Objects {
			if d == nil || d.SecretRef == nil || ageRecipients(o) == nil {
				continue
			}
			secret := scan.RefTo(kindSecret, b.Ref().Namespace, d.SecretRef.Name)
			if sealed[secret] == nil {
				secrets = append(secrets, secret)
			}
			sealed[secret] = append(sealed[secret], o)
		}
	}
	for _, secret := range secrets {
		findings = append(findings, strangers(p, secret, sealed[secret])...)
	}
	return findings
}

// strangers judges the objects that Flux decrypts with one Secret.
func strangers(p *Pass, secret scan.Ref, objects []scan.Object) (findings finding.List) {
	count := map[string]int{}
	for _, o := range objects {
		for _, recipient := range ageRecipients(o) {
			count[recipient]++
		}
	}
	var usual []string
	for recipient, n := range count {
		if 3*n >= 2*len(objects) {
			usual = append(usual, recipient)
		}
	}
	for _, o := range objects {
		own := ageRecipients(o)
		isOwn := func(recipient string) bool { return slices.Contains(own, recipient) }
		wanted, why := usual, "most files that Flux decrypts with "+secret.String()+" are encrypted for "
		if len(objects) < 3 || usual == nil {
			wanted, why = configuredRecipients(p.Tree.Files, o.File), render.SOPSFile+" asks for "
		}
		if wanted == nil || slices.ContainsFunc(wanted, isOwn) {
			continue
		}
		at := p.Field(o, "sops.age")
		findings = append(findings, finding.BuildDecryption.
			Warnf("%s is encrypted for an age key that this cluster may not have", o.Ref()).
			With("it is encrypted for "+strings.Join(own, ", "), why+strings.Join(unique(wanted), ", ")).
			At(at.File, at.Line).Fixf("encrypt the file for this cluster's key, for example with sops updatekeys"))
	}
	return findings
}

// ageRecipients returns nothing for an object that another kind of key decrypts too.
func ageRecipients(o scan.Object) (all []string) {
	others := func(method string) bool { return method != "age" && mapsAt(o, "sops."+method+"[]") != nil }
	for _, metadata := range mapsAt(o, "sops") {
		for method := range metadata {
			if others(method) || scan.DecryptionDisabled(o.Unstructured) {
				return nil
			}
		}
	}
	for _, entry := range mapsAt(o, "sops.age[]") {
		all = append(all, textAt(entry, "recipient"))
	}
	return all
}

// creationRule is a rule in .sops.yaml. Age is a text or a list.
type creationRule struct {
	Path string `json:"path_regex"`
	Age  any    `json:"age"`
}

var ageRecipient = regexp.MustCompile(`age1\w+`)

// configuredRecipients returns the age keys that sops would use for a file: those of the first rule that matches,
// in the nearest .sops.yaml.
func configuredRecipients(files scan.Files, file string) (all []string) {
	dir := path.Dir(file)
	content, err := files.Read(path.Join(dir, render.SOPSFile))
	for err != nil && dir != "." {
		dir = path.Dir(dir)
		content, err = files.Read(path.Join(dir, render.SOPSFile))
	}
	var config struct {
		Rules []creationRule `json:"creation_rules"`
	}
	if err != nil || yaml.Unmarshal(content, &config) != nil {
		return nil
	}
	for _, rule := range config.Rules {
		if matches, _ := regexp.MatchString(rule.Path, strings.TrimPrefix(file, dir+"/")); matches {
			eachText("", rule.Age, func(_, text string) { all = append(all, ageRecipient.FindAllString(text, -1)...) })
			break
		}
	}
	return all
}
