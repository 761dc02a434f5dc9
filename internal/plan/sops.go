package plan

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// planAgeKey adds the key to each Secret by which a Kustomization in Flux's namespace decrypts. No key is ever taken out.
func (p *Plan) planAgeKey(ctx context.Context, f *facts.Facts) error {
	names := []string{p.Setup.SOPS.SecretName}
	for _, b := range p.Scan.Builds() {
		if d := b.Kustomization.Spec.Decryption; d != nil && d.SecretRef != nil && b.Kustomization.Namespace == p.Layout.Namespace && names[0] == "" {
			names = append(names, d.SecretRef.Name)
		}
	}
	p.Setup.AgeSecret = cmp.Or(cmp.Or(names...), "sops-age")
	names[0] = p.Setup.AgeSecret
	slices.Sort(names)

	ref := scan.Ref{Kind: "Secret", Namespace: p.Layout.Namespace, Name: p.Setup.AgeSecret}
	stored, _, _ := f.Lookup(ctx, ref)
	keys, err := p.readAgeKeys(f.Config, len(stored) > 0)
	if err != nil {
		return err
	}
	for _, ref.Name = range slices.Compact(names) {
		data, _, _ := f.Lookup(ctx, ref)
		held, added := recipients(data), map[string]string{}
		for _, key := range keys {
			if !slices.Contains(held, key.recipient) {
				added[fmt.Sprintf("%.62s.agekey", key.recipient)] = key.text.Reveal() + "\n" // a post-quantum recipient is too long for a name
			}
		}
		if len(added) > 0 {
			maps.Copy(added, data)
			p.addInput(ctx, f, ref, added, false)
		}
	}
	return nil
}

func (p *Plan) readAgeKeys(cfg *config.Config, stored bool) ([]ageKey, error) {
	from := cmp.Or(cfg.AgeKeyFile, p.Setup.SOPS.AgeKeyVariable, "SOPS_AGE_KEY")
	var text []byte
	if cfg.AgeKeyFile != "" {
		var err error
		if text, err = os.ReadFile(from); err != nil {
			return nil, config.Errorf("%s: %w", cfg.Origin("sops-age-key-file"), err)
		}
	} else if value, set := p.variable(from, stored); set {
		text = []byte(value)
	} else {
		return nil, nil
	}
	keys := ageKeys(text)
	if keys == nil {
		return nil, config.Errorf("%s holds no age key, which starts with AGE-SECRET-KEY-", from)
	}
	return keys, nil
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

// Locked is an encrypted object that its Kustomization cannot open.
type Locked struct {
	scan.Object
	Root bool
	// Recipients are the age keys that would open it; nil if the Kustomization decrypts nothing at all.
	Recipients []string
}

// findLocked judges only what is certain: files that have age recipients and no other, under a Secret that can be read.
func (p *Plan) findLocked(ctx context.Context, f *facts.Facts) {
	if p.Scan == nil {
		return
	}
	for i, b := range p.Scan.Builds() {
		decryption, held, known := b.Kustomization.Spec.Decryption, []string(nil), false
		if decryption != nil && decryption.SecretRef != nil {
			var data map[string]string
			data, known, _ = f.Lookup(ctx, scan.Ref{Kind: "Secret", Namespace: b.Kustomization.Namespace, Name: decryption.SecretRef.Name})
			held = recipients(data)
		}
		for _, o := range b.Objects {
			sops, encrypted, _ := unstructured.NestedMap(o.Object, "sops")
			wanted := onlyAgeRecipients(sops)
			switch {
			case encrypted && decryption == nil && o.GetKind() == "Secret":
				p.Locked = append(p.Locked, Locked{Object: o, Root: i == 0})
			case known && wanted != nil && !slices.ContainsFunc(wanted, func(r string) bool { return slices.Contains(held, r) }):
				p.Locked = append(p.Locked, Locked{Object: o, Root: i == 0, Recipients: wanted})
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
