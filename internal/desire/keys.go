package desire

import (
	"cmp"
	"context"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// defaultKeySecret gets the keys of either kind, if the repository names no Secret.
const defaultKeySecret = "sops-age"

// renderWithKeys is renderFiles for the first time in a run. A SOPS key is stored under the name
// that the repository uses, so with SOPS a build without our own decryption comes first.
func renderWithKeys(ctx context.Context, r *request, d *Desired, choice sizing.Choice) error {
	if takesKeys(r, d) {
		withoutSOPS := d.Setup
		withoutSOPS.SOPS = nil
		if err := renderFiles(ctx, r, d, choice, withoutSOPS); err != nil || !d.Installs() {
			return err
		}
		if err := addKeys(ctx, r, d); err != nil {
			return err
		}
	}
	return renderFiles(ctx, r, d, choice, d.Setup)
}

// takesKeys is false if only Git's record asks for SOPS: a repository must not choose which variables are read.
func takesKeys(r *request, d *Desired) bool {
	return d.Setup.SOPS != nil && (r.cfg.HasFeatures || r.cfg.AgeKeyFile != "" || r.cfg.PGPKeyFile != "")
}

// addKeys adds the given keys to each Secret with which Flux decrypts. No key is removed.
func addKeys(ctx context.Context, r *request, d *Desired) error {
	names := keySecrets(d, d.Tree)
	if names == nil {
		names = []string{defaultKeySecret}
	}
	d.Setup.AgeSecret = names[0]

	keys, err := givenKeys(r, d, len(r.stored(ctx, d, d.secretRef(names[0]))) > 0)
	if err != nil {
		return err
	}
	for _, name := range names {
		present, added := sops.Stored(r.stored(ctx, d, d.secretRef(name))), map[string]string{}
		for _, key := range keys {
			if !sops.Has(present, key.ID) {
				added[key.Entry] = key.Text.Reveal()
			}
		}
		if len(added) > 0 {
			setInput(ctx, r, d, d.secretRef(name), added, false)
		}
	}
	return nil
}

// givenKeys reads the keys from the files and the environment variables.
// None need be set if the cluster has one stored.
func givenKeys(r *request, d *Desired, stored bool) ([]sops.Key, error) {
	var keys []sops.Key
	named := d.Setup.SOPS
	from := cmp.Or(r.cfg.PGPKeyFile, named.PGPKeyVariable, "SOPS_PGP_KEY")
	text, err := readKey(r, d, "sops-pgp-key-file", r.cfg.PGPKeyFile, from, stored || named.PGPKeyVariable == "")
	if text != nil {
		keys, err = sops.PGPKeys(text)
		if err != nil {
			return nil, config.Errorf("%s %w", from, err)
		}
	} else if err != nil {
		return nil, err
	}

	usesPGP := keys != nil || named.PGPKeyVariable != ""
	from = cmp.Or(r.cfg.AgeKeyFile, named.AgeKeyVariable, "SOPS_AGE_KEY")
	text, err = readKey(r, d, "sops-age-key-file", r.cfg.AgeKeyFile, from, stored || usesPGP && named.AgeKeyVariable == "")
	ageKeys := sops.AgeKeys(text)
	if text != nil && ageKeys == nil {
		return nil, config.Errorf("%s contains no age key, which starts with AGE-SECRET-KEY-", from)
	}
	return append(keys, ageKeys...), err
}

// readKey reads a flag's file, or else a variable if the config asks for SOPS. It returns nil if there is neither.
func readKey(r *request, d *Desired, flag, file, variable string, optional bool) ([]byte, error) {
	if file != "" {
		text, err := r.Machine.ReadFile(file)
		if err != nil {
			return nil, config.Errorf("%s: %w", r.cfg.Origin(flag), err)
		}
		return append([]byte{}, text...), nil
	}
	if r.cfg.SOPS == nil {
		return nil, nil
	}
	if text := readVariable(r, d, variable, true); text != "" {
		return []byte(text), nil
	}
	if !optional {
		d.Note(finding.InputVariable.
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
		if !sops.Has(given, key.ID) {
			value = strings.TrimSuffix(value, "\n") + "\n" + key.Text.Reveal()
		}
	}
	return value
}

// keySecrets lists the Secrets in Flux's namespace with which Flux decrypts.
func keySecrets(d *Desired, tree *model.Tree) []string {
	if named := cmp.Or(d.Setup.SOPS, &config.SOPS{}).SecretName; named != "" {
		return []string{named}
	}
	return tree.KeySecrets()
}

// decryptionKeys returns the keys that the user gave, and those that the cluster has for Flux.
// The repository is built without them. Only what fluxstrap installs itself needs the real values.
func decryptionKeys(ctx context.Context, r *request, d Desired, tree *model.Tree) (keys []sops.Key) {
	if takesKeys(r, &d) {
		keys, _ = givenKeys(r, &d, true) // addKeys reports a key that cannot be read
	}
	for _, name := range append(keySecrets(&d, tree), defaultKeySecret) {
		data, _, _ := r.lookup(ctx, &d, d.secretRef(name)) // what stays encrypted is reported
		keys = append(keys, sops.Stored(data)...)
	}
	return keys
}
