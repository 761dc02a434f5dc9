package desire

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// StoredKey is an age key in a Secret with which Flux decrypts.
type StoredKey struct {
	sops.Key
	Secret scan.Ref
	// Files are those that are encrypted for it, and that a Kustomization reads which has this Secret.
	Files []string
	// Unseen names what may need it too, where fluxstrap cannot see or change the ciphertext.
	Unseen []string
}

// keySecretOf returns the zero Ref for a Kustomization that decrypts with no Secret.
func keySecretOf(k *kustomizev1.Kustomization, tree *model.Tree) scan.Ref {
	switch d := k.Spec.Decryption; {
	case d == nil:
		return scan.Ref{}
	case d.SecretRef != nil:
		return scan.RefTo("Secret", k.Namespace, d.SecretRef.Name)
	}
	if global := tree.Flux.Arguments(flux.Kustomize)["--sops-age-secret"]; global != "" {
		return scan.RefTo("Secret", tree.Root.Kustomization.Namespace, global)
	}
	return scan.Ref{}
}

// usersOfKeySecrets returns the Kustomizations that decrypt with each Secret, also those that only the cluster has.
func usersOfKeySecrets(s *state.State, tree *model.Tree) map[scan.Ref][]scan.Build {
	users, built := map[scan.Ref][]scan.Build{}, map[scan.Ref]bool{}
	add := func(b scan.Build) {
		secret := keySecretOf(b.Kustomization, tree)
		users[secret] = append(users[secret], b)
	}
	for _, b := range tree.Builds() {
		built[b.Ref()] = true
		add(b)
	}
	for _, k := range s.Kustomizations() {
		if b := (scan.Build{Kustomization: k, Partial: true}); !built[b.Ref()] {
			add(b)
		}
	}
	delete(users, scan.Ref{})
	return users
}

// storedKeys leaves out a Secret that cannot be read.
func storedKeys(ctx context.Context, s *state.State, sources Sources, tree *model.Tree) (keys []StoredKey) {
	for secret, builds := range usersOfKeySecrets(s, tree) {
		data, _, _ := model.Inputs{Live: sources.Cluster}.Lookup(ctx, secret)
		for _, key := range kube.Where(sops.Stored(data), func(k sops.Key) bool { return !k.IsPGP() }) {
			stored := StoredKey{Key: key, Secret: secret}
			for _, b := range builds {
				stored.addUses(b, tree.Files)
			}
			keys = append(keys, stored)
		}
	}
	slices.SortFunc(keys, func(a, b StoredKey) int { return cmp.Compare(a.Secret.String()+a.ID, b.Secret.String()+b.ID) })
	return keys
}

// hiddenCopies names each Secret that cannot be read, and with which Flux decrypts a file that is for the key.
func hiddenCopies(ctx context.Context, r *request, tree *model.Tree, key sops.Key) (obstacles []string) {
	for secret, builds := range usersOfKeySecrets(r.state, tree) {
		if _, _, err := (model.Inputs{Live: r.Cluster}).Lookup(ctx, secret); err == nil {
			continue
		}
		possible := StoredKey{Key: key}
		for _, b := range builds {
			possible.addUses(b, tree.Files)
		}
		if possible.Files != nil {
			obstacles = append(obstacles,
				secret.String()+" cannot be read, and may have a copy of the key for "+possible.Files[0])
		}
	}
	slices.Sort(obstacles)
	return obstacles
}

func (k *StoredKey) addUses(b scan.Build, files model.Files) {
	if b.Partial || b.SourceUnknown || b.Err != nil || b.Kustomization.Spec.KubeConfig != nil {
		k.Unseen = append(k.Unseen, b.Ref().String()+", whose files fluxstrap cannot build")
	}
	var contents []string
	for _, file := range b.Inputs {
		switch content, _ := files.Read(file); { // the build has read it
		case sops.IsFor(content, k.Key):
			k.Files, contents = append(k.Files, file), append(contents, string(content))
		case bytes.Contains(content, []byte(sops.Marker)) && bytes.Contains(content, []byte(k.ID)):
			k.Unseen = append(k.Unseen, file+", which is not formatted as sops writes it")
		}
	}
	for _, o := range kube.Where(b.Objects, func(o scan.Object) bool { return o.GetKind() == "Secret" }) {
		for _, value := range scan.Data(o.Unstructured) {
			if sops.IsFor([]byte(value), k.Key) && !slices.Contains(contents, value) {
				k.Unseen = append(k.Unseen, o.Ref().String()+" in "+o.File+", which has an encrypted file as a value")
			}
		}
	}
}

// UnusedKeys returns the age keys that certainly decrypt nothing, in a Secret that has another key which does.
// The tree may be nil.
func UnusedKeys(ctx context.Context, s *state.State, sources Sources, tree *model.Tree) []StoredKey {
	if tree == nil {
		return nil
	}
	keys := storedKeys(ctx, s, sources, tree)
	return kube.Where(keys, func(k StoredKey) bool {
		return k.Files == nil && k.Unseen == nil &&
			slices.ContainsFunc(keys, func(other StoredKey) bool { return other.Secret == k.Secret && other.Files != nil })
	})
}
