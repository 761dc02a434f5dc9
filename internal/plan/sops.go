package plan

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/secret"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// renderWithAgeKey is render for the first time in a run. The age key is stored under the name
// that the repository uses, so with SOPS a build without our own decryption comes first.
func (p *planner) renderWithAgeKey(ctx context.Context, choice sizing.Choice) error {
	if p.Setup.SOPS != nil && (p.cfg.HasFeatures || p.cfg.AgeKeyFile != "") {
		withoutSOPS := p.Setup
		withoutSOPS.SOPS = nil
		if err := p.render(ctx, choice, withoutSOPS); err != nil || !p.Rendered {
			return err
		}
		if err := p.planAgeKey(ctx); err != nil {
			return err
		}
	}
	return p.render(ctx, choice, p.Setup)
}

// planAgeKey adds the key to each Secret with which a Kustomization in Flux's namespace decrypts. No key is removed.
func (p *planner) planAgeKey(ctx context.Context) error {
	var names []string
	for _, b := range p.Builds() {
		d := b.Kustomization.Spec.Decryption
		if d != nil && d.SecretRef != nil && b.Kustomization.Namespace == p.Layout.Namespace {
			names = append(names, d.SecretRef.Name)
		}
	}
	if named := p.Setup.SOPS.SecretName; named != "" || names == nil {
		names = []string{cmp.Or(named, "sops-age")}
	}
	p.Setup.AgeSecret = names[0]

	keys, err := p.readAgeKeys(len(p.stored(ctx, p.secretRef(names[0]))) > 0)
	if err != nil {
		return err
	}
	for _, name := range names {
		present, added := recipients(p.stored(ctx, p.secretRef(name))), map[string]string{}
		for _, key := range keys {
			if !slices.Contains(present, key.recipient) {
				// A post-quantum recipient is too long for a name.
				added[fmt.Sprintf("%.62s.agekey", key.recipient)] = key.text.Reveal() + "\n"
			}
		}
		if len(added) > 0 {
			p.setInput(ctx, p.secretRef(name), added, false)
		}
	}
	return nil
}

func (p *planner) readAgeKeys(stored bool) ([]ageKey, error) {
	from := cmp.Or(p.cfg.AgeKeyFile, p.Setup.SOPS.AgeKeyVariable, "SOPS_AGE_KEY")
	var text []byte
	if p.cfg.AgeKeyFile != "" {
		var err error
		text, err = p.read.ReadFile(from)
		if err != nil {
			return nil, config.Errorf("%s: %w", p.cfg.Origin("sops-age-key-file"), err)
		}
	} else {
		text = []byte(p.variable(from, stored))
		if len(text) == 0 {
			return nil, nil
		}
	}
	keys := ageKeys(text)
	if keys == nil {
		return nil, config.Errorf("%s contains no age key, which starts with AGE-SECRET-KEY-", from)
	}
	return keys, nil
}

// withStoredAgeKeys returns the new value of a Secret's entry, with the age keys that it would overwrite added.
func withStoredAgeKeys(name, value, stored string) string {
	if !strings.HasSuffix(name, ".agekey") {
		return value
	}
	given := ageKeys([]byte(value))
	for _, key := range ageKeys([]byte(stored)) {
		if !slices.Contains(given, key) {
			value = strings.TrimSuffix(value, "\n") + "\n" + key.text.Reveal() + "\n"
		}
	}
	return value
}

type ageKey struct {
	recipient string
	text      secret.Value
}

// ageKeys returns none for a text that does not parse; the parser's error could quote it.
func ageKeys(text []byte) (keys []ageKey) {
	identities, _ := age.ParseIdentities(bytes.NewReader(text))
	for _, identity := range identities {
		switch key := identity.(type) {
		case *age.X25519Identity:
			keys = append(keys, ageKey{key.Recipient().String(), secret.Value(key.String())})
		case *age.HybridIdentity: // post-quantum, from Flux 2.9
			keys = append(keys, ageKey{key.Recipient().String(), secret.Value(key.String())})
		}
	}
	return keys
}

func recipients(data map[string]string) (all []string) {
	for name, text := range data {
		for _, key := range ageKeys([]byte(text)) {
			if strings.HasSuffix(name, ".agekey") {
				all = append(all, key.recipient)
			}
		}
	}
	return all
}

// Undecryptable is an encrypted object that its Kustomization cannot decrypt.
type Undecryptable struct {
	scan.Object
	InRoot bool
	// Recipients are the age keys that would decrypt it.
	Recipients []string
}

// findUndecryptable reports only what is certain: files with age recipients alone, under a Secret that can be read.
func (p *planner) findUndecryptable(ctx context.Context) {
	for i, b := range p.Builds() {
		decryption := b.Kustomization.Spec.Decryption
		var data map[string]string
		var known bool
		if decryption != nil && decryption.SecretRef != nil {
			ref := scan.Ref{Kind: "Secret", Namespace: b.Kustomization.Namespace, Name: decryption.SecretRef.Name}
			data, known, _ = p.lookup(ctx, ref) // the build reports a Secret that cannot be read
		}
		present := recipients(data)
		isPresent := func(recipient string) bool { return slices.Contains(present, recipient) }
		for _, o := range b.Objects {
			sops, _, _ := unstructured.NestedMap(o.Object, "sops")
			wanted := onlyAgeRecipients(sops)
			switch {
			case scan.DecryptionDisabled(o.Unstructured):
			case known && wanted != nil && !slices.ContainsFunc(wanted, isPresent):
				p.Evidence.Undecryptable = append(p.Evidence.Undecryptable, Undecryptable{o, i == 0, wanted})
			}
		}
	}
}

func onlyAgeRecipients(sops map[string]any) (all []string) {
	for method, value := range sops {
		entries, _ := value.([]any)
		for _, entry := range entries {
			fields, _ := entry.(map[string]any)
			recipient, _ := fields["recipient"].(string)
			if method != "age" || !strings.HasPrefix(recipient, "age1") || strings.HasPrefix(recipient, "age1pq1") {
				return nil
			}
			all = append(all, recipient)
		}
	}
	return all
}
