package desire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Rekey is the replacement of the cluster's age key.
type Rekey struct {
	Old, New sops.Key
	// IsMade says that New is not in the user's file yet.
	IsMade bool
	// Secrets are those that have Old.
	Secrets []scan.Ref
	// Decrypters are the Kustomizations that must be seen to decrypt with New.
	Decrypters []*kustomizev1.Kustomization
}

// WithNewAgeKey describes the install that exists, with the key of the user's file in place of the cluster's.
// Rekey is nil after an obstacle, and if the cluster has only that key already.
func WithNewAgeKey(ctx context.Context, cfg *config.Config, s *state.State, sources Sources) (Desired, error) {
	r, d := start(cfg, s, sources)
	if err := loadAsIs(ctx, r, &d); err != nil {
		return d, err
	}
	refuse := func(f finding.Finding) (Desired, error) {
		d.Note(f)
		d.Edits, d.Rekey = nil, nil
		return d, nil
	}
	if d.Tree == nil {
		return refuse(finding.RotateSOPS.Failf("the cluster must follow a branch that fluxstrap can read").
			Fixf("run fluxstrap doctor, which says what is missing"))
	}
	text, err := r.Machine.ReadFile(cfg.AgeKeyFile)
	given := sops.AgeKeys(text)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return d, config.Errorf("%s: %w", cfg.Origin("sops-age-key-file"), err)
	case len(given) != 1:
		return d, config.Errorf("%s must contain exactly one age key, or not exist yet", cfg.AgeKeyFile)
	}
	keys := storedKeys(ctx, s, sources, d.Tree)
	old := keysToReplace(ctx, r, &d, keys, given)
	switch {
	case len(old) > 1:
		return refuse(finding.RotateSOPS.
			Failf("the cluster decrypts with %d age keys, and rotate replaces only one", len(old)).
			Fixf("encrypt all files for one of them first, with sops updatekeys"))
	case old == nil && given != nil && slices.ContainsFunc(keys, func(k StoredKey) bool { return k.ID == given[0].ID }):
		d.Note(finding.RotateSOPS.
			Passf("the cluster has the key in %s already; for a new key, name a file that does not exist", cfg.AgeKeyFile))
		return d, nil
	case old == nil:
		return refuse(finding.RotateSOPS.
			Failf("no file of this cluster is encrypted for an age key in Flux's namespace that you may read").
			Fixf("to give the cluster its first key, run fluxstrap install --sops-age-key-file"))
	}

	k := &Rekey{Old: old[0], IsMade: given == nil}
	if k.IsMade {
		k.New, err = sops.NewAgeKey(k.Old)
	} else {
		k.New, err = given[0], nil
	}
	if err != nil {
		return d, err
	}
	d.Rekey = k
	obstacles, err := rekeyFiles(ctx, r, &d,
		kube.Where(keys, func(stored StoredKey) bool { return stored.ID == k.Old.ID }))
	if obstacles != nil {
		return refuse(finding.RotateSOPS.Failf("the age key %s cannot be replaced safely", k.Old.ID).
			With(finding.First(20, obstacles)...).
			Fixf("give these a key of their own first, or rotate by hand: " +
				"add the new key with install, and run sops updatekeys and sops rotate"))
	}
	return d, err
}

// keysToReplace returns the keys in Flux's namespace that files use. After an interrupted run, no file may use the old
// key any more, so that run has marked it.
func keysToReplace(ctx context.Context, r *request, d *Desired, keys []StoredKey, given []sops.Key) (old []sops.Key) {
	for _, k := range keys {
		live, _ := r.Cluster.Object(ctx, corev1.SchemeGroupVersion.WithKind("Secret"), k.Secret.Namespace, k.Secret.Name)
		isMarked := live != nil && live.GetAnnotations()[kube.ReplacedKeyAnnotation] == k.ID
		if (isMarked || k.Files != nil && k.Secret.Namespace == d.Layout.Namespace) && !sops.Has(given, k.ID) &&
			!sops.Has(old, k.ID) {
			old = append(old, k.Key)
		}
	}
	return old
}

// rekeyFiles makes the commit. It returns what stands in its way.
func rekeyFiles(ctx context.Context, r *request, d *Desired, holders []StoredKey) (obstacles []string, err error) {
	k := d.Rekey
	d.Edits, obstacles = gitrepo.Edits{}, hiddenCopies(ctx, r, d.Tree, k.Old)
	for _, holder := range holders {
		k.Secrets, obstacles = append(k.Secrets, holder.Secret), append(obstacles, holder.Unseen...)
		for _, file := range holder.Files {
			if d.Edits[file], err = sops.Rekey(d.Base.Content(file), k.Old, k.New); err != nil {
				obstacles = append(obstacles, file+": "+err.Error())
			}
		}
	}
	for _, live := range r.state.Kustomizations() {
		if !slices.Contains(k.Secrets, keySecretOf(live, d.Tree)) || live.Spec.Suspend {
			continue
		}
		k.Decrypters = append(k.Decrypters, live)
		if live.Spec.SourceRef.Kind == sourcev1.ExternalArtifactKind {
			obstacles = append(obstacles, fmt.Sprintf("Kustomization %s/%s reads an ExternalArtifact, "+
				"whose revision does not show which commit it has decrypted", live.Namespace, live.Name))
		}
	}
	obstacles = append(obstacles, otherWriters(ctx, r, d.Tree, k.Secrets)...)
	neighbours, err := findNeighbours(ctx, r, d)
	for _, n := range neighbours {
		if n.mayDecryptWith(k.Old, d) {
			obstacles = append(obstacles, "the cluster in "+n.Path+" seems to use the same key")
		}
	}
	var others []string
	for _, file := range d.Base.Paths() {
		if mentions, _ := scan.Mentions(d.Base, file, k.Old.ID); !mentions || d.Edits[file] != nil {
			continue
		}
		if content := d.Base.Content(file); path.Base(file) == render.SOPSFile {
			d.Edits[file] = bytes.ReplaceAll(content, []byte(k.Old.ID), []byte(k.New.ID))
		} else if sops.IsFor(content, k.Old) {
			others = append(others, file)
		}
	}
	if others != nil {
		d.Note(finding.RotateSOPS.Warnf("this cluster does not read these files, so they stay encrypted for the old key").
			With(finding.First(10, others)...).Fixf("run sops updatekeys and sops rotate on each"))
	}
	return obstacles, err
}

// otherWriters names what would put the old key back into one of the Secrets.
func otherWriters(ctx context.Context, r *request, tree *model.Tree, secrets []scan.Ref) (obstacles []string) {
	for _, secret := range secrets {
		writes := func(o scan.Object) bool { return slices.Contains(scan.Provides(o.Unstructured), secret) }
		live, _ := r.Cluster.Object(ctx, corev1.SchemeGroupVersion.WithKind("Secret"), secret.Namespace, secret.Name)
		if inGit := kube.Where(tree.Objects(), writes); len(inGit) > 0 {
			obstacles = append(obstacles,
				fmt.Sprintf("%s comes from %s, so it would get the old key back", secret, inGit[0].File))
		} else if live != nil && metav1.GetControllerOf(live) != nil {
			owner := metav1.GetControllerOf(live)
			obstacles = append(obstacles,
				fmt.Sprintf("%s comes from %s %s, so it would get the old key back", secret, owner.Kind, owner.Name))
		}
	}
	return obstacles
}

// mayDecryptWith reports whether another cluster reads a file for the key, and seems to have no other key for it.
// Only its files show which keys it has: those of a file that is not for this key, less those that all of this
// cluster's files have, such as the key of an administrator.
func (n *neighbour) mayDecryptWith(key sops.Key, d *Desired) bool {
	var shared [][]byte
	var ownKeys []string
	for file := range n.Inputs {
		content := d.Base.Content(file)
		if _, isEncrypted := sops.Detect(content); sops.IsFor(content, key) {
			shared = append(shared, content)
		} else if isEncrypted {
			ownKeys = append(ownKeys, sops.AgeRecipients(content)...)
		}
	}
	ownKeys = kube.Where(ownKeys, func(id string) bool {
		lacks := func(file string) bool { return !slices.Contains(sops.AgeRecipients(d.Base.Content(file)), id) }
		return slices.ContainsFunc(d.Edits.Paths(), lacks)
	})
	isOwn := func(id string) bool { return slices.Contains(ownKeys, id) }
	return slices.ContainsFunc(shared, func(content []byte) bool {
		return !slices.ContainsFunc(sops.AgeRecipients(content), isOwn)
	})
}
