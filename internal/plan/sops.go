package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
	"github.com/fluxstrap/fluxstrap/internal/sops"
)

// defaultKeySecret gets the keys of either kind, if the repository names no Secret.
const defaultKeySecret = "sops-age"

// renderWithKeys is render for the first time in a run. A SOPS key is stored under the name
// that the repository uses, so with SOPS a build without our own decryption comes first.
func (p *planner) renderWithKeys(ctx context.Context, choice sizing.Choice) error {
	if p.takesKeys() {
		withoutSOPS := p.Setup
		withoutSOPS.SOPS = nil
		if err := p.render(ctx, choice, withoutSOPS); err != nil || !p.Rendered {
			return err
		}
		if err := p.planKeys(ctx); err != nil {
			return err
		}
	}
	return p.render(ctx, choice, p.Setup)
}

// takesKeys is false if only Git's record asks for SOPS: a repository must not choose which variables are read.
func (p *planner) takesKeys() bool {
	return p.Setup.SOPS != nil && (p.cfg.HasFeatures || p.cfg.AgeKeyFile != "" || p.cfg.PGPKeyFile != "")
}

// decryptionSecrets lists the Secrets in Flux's namespace with which Flux decrypts.
func (p *planner) decryptionSecrets() (names []string) {
	if named := cmp.Or(p.Setup.SOPS, &config.SOPS{}).SecretName; named != "" {
		return []string{named}
	}
	for _, b := range p.Builds() {
		d := b.Kustomization.Spec.Decryption
		inNamespace := b.Kustomization.Namespace == p.Layout.Namespace
		if d != nil && d.SecretRef != nil && inNamespace && !slices.Contains(names, d.SecretRef.Name) {
			names = append(names, d.SecretRef.Name)
		}
	}
	if global := p.lastArgument(flux.Kustomize, `--sops-age-secret=([\w.-]+)`); global != "" {
		names = append(names, global)
	}
	return names
}

// planKeys adds the given keys to each Secret with which Flux decrypts. No key is removed.
func (p *planner) planKeys(ctx context.Context) error {
	names := p.decryptionSecrets()
	if names == nil {
		names = []string{defaultKeySecret}
	}
	p.Setup.AgeSecret = names[0]

	keys, err := p.givenKeys(len(p.stored(ctx, p.secretRef(names[0]))) > 0)
	if err != nil {
		return err
	}
	for _, name := range names {
		present, added := sops.Stored(p.stored(ctx, p.secretRef(name))), map[string]string{}
		for _, key := range keys {
			if !hasKey(present, key.ID) {
				added[key.Entry] = key.Text.Reveal()
			}
		}
		if len(added) > 0 {
			p.setInput(ctx, p.secretRef(name), added, false)
		}
	}
	return nil
}

func hasKey(keys []sops.Key, id string) bool {
	return slices.ContainsFunc(keys, func(k sops.Key) bool { return k.ID == id })
}

// givenKeys reads the keys from the files and the environment variables. None need be set if the cluster has one stored.
func (p *planner) givenKeys(stored bool) ([]sops.Key, error) {
	var keys []sops.Key
	named := p.Setup.SOPS
	from := cmp.Or(p.cfg.PGPKeyFile, named.PGPKeyVariable, "SOPS_PGP_KEY")
	text, err := p.readKey("sops-pgp-key-file", p.cfg.PGPKeyFile, from, stored || named.PGPKeyVariable == "")
	if text != nil {
		keys, err = sops.PGPKeys(text)
		if err != nil {
			return nil, config.Errorf("%s %w", from, err)
		}
	} else if err != nil {
		return nil, err
	}

	usesPGP := keys != nil || named.PGPKeyVariable != ""
	from = cmp.Or(p.cfg.AgeKeyFile, named.AgeKeyVariable, "SOPS_AGE_KEY")
	text, err = p.readKey("sops-age-key-file", p.cfg.AgeKeyFile, from, stored || usesPGP && named.AgeKeyVariable == "")
	ageKeys := sops.AgeKeys(text)
	if text != nil && ageKeys == nil {
		return nil, config.Errorf("%s contains no age key, which starts with AGE-SECRET-KEY-", from)
	}
	return append(keys, ageKeys...), err
}

// readKey reads a flag's file, or else a variable if the config asks for SOPS. It returns nil if there is neither.
func (p *planner) readKey(flag, file, variable string, optional bool) ([]byte, error) {
	if file != "" {
		text, err := p.read.ReadFile(file)
		if err != nil {
			return nil, config.Errorf("%s: %w", p.cfg.Origin(flag), err)
		}
		return append([]byte{}, text...), nil
	}
	if p.cfg.SOPS == nil {
		return nil, nil
	}
	if text := p.variable(variable, true); text != "" {
		return []byte(text), nil
	}
	if !optional {
		p.note(finding.InputVariable.
			Failf("the config has `sops`, but %s is not set, and the cluster does not have a key yet", variable).
			Fixf("pass the key with --%s FILE, or set the environment variable %s", flag, variable))
	}
	return nil, nil
}

// withStoredAgeKeys returns the new value of a Secret's entry, with the age keys that it would overwrite added.
func withStoredAgeKeys(name, value, stored string) string {
	if !strings.HasSuffix(name, sops.AgeSuffix) {
		return value
	}
	given := sops.AgeKeys([]byte(value))
	for _, key := range sops.AgeKeys([]byte(stored)) {
		if !hasKey(given, key.ID) {
			value = strings.TrimSuffix(value, "\n") + "\n" + key.Text.Reveal()
		}
	}
	return value
}

// Undecryptable is an encrypted object that its Kustomization cannot decrypt.
type Undecryptable struct {
	scan.Object
	InRoot bool
	// Recipients are the keys that would decrypt it.
	Recipients []string
}

// findUndecryptable reports only what is certain: files for age and OpenPGP keys alone, under a Secret that can be read.
func (p *planner) findUndecryptable(ctx context.Context) {
	for i, b := range p.Builds() {
		decryption := b.Kustomization.Spec.Decryption
		var data map[string]string
		var known bool
		if decryption != nil && decryption.SecretRef != nil {
			ref := scan.Ref{Kind: "Secret", Namespace: b.Kustomization.Namespace, Name: decryption.SecretRef.Name}
			data, known, _ = p.lookup(ctx, ref) // the build reports a Secret that cannot be read
		}
		present := sops.Stored(data)
		for _, o := range b.Objects {
			metadata, encrypted, _ := unstructured.NestedMap(o.Object, "sops")
			if !encrypted || !known || scan.DecryptionDisabled(o.Unstructured) {
				continue
			}
			if wanted := missingRecipients(metadata, present); wanted != nil {
				p.Evidence.Undecryptable = append(p.Evidence.Undecryptable, Undecryptable{o, i == 0, wanted})
			}
		}
	}
}

// missingRecipients lists the keys that would decrypt a file, if it is certain that none of the present ones does.
// With no OpenPGP key in the Secret, kustomize-controller may have a key ring of its own.
func missingRecipients(metadata map[string]any, present []sops.Key) (all []string) {
	var sealed sops.Metadata
	if runtime.DefaultUnstructuredConverter.FromUnstructured(metadata, &sealed) != nil {
		return nil
	}
	for method, value := range metadata {
		entries, _ := value.([]any)
		for _, entry := range entries {
			fields, _ := entry.(map[string]any)
			recipient, _ := fields["recipient"].(string)
			fingerprint, _ := fields["fp"].(string)
			switch plainAge := strings.HasPrefix(recipient, "age1") && !strings.HasPrefix(recipient, "age1pq1"); {
			case method == "age" && plainAge && !hasKey(present, recipient):
				all = append(all, recipient)
			case method == "pgp" && slices.ContainsFunc(present, sops.Key.IsPGP) && !sealed.Opens(present):
				all = append(all, fingerprint)
			default:
				return nil
			}
		}
	}
	slices.Sort(all)
	return all
}
