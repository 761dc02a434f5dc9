package desire

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// Starter returns the starter repository for the cluster of a config.
// With SOPS it needs the public key, which it takes from the key that install would store, or else from the cluster.
func Starter(ctx context.Context, cfg *config.Config, s *state.State, sources Sources) (render.Starter, error) {
	starter := render.Starter{Layout: render.Layout{Path: cfg.Path, Namespace: cmp.Or(cfg.Namespace, s.Install.Namespace)}}
	switch {
	case cfg.Path == "" || cfg.Path == ".":
		return starter, config.Errorf("--layout needs a folder for the cluster; add --path clusters/NAME")
	case starter.Overlay() == "base":
		return starter, config.Errorf("a cluster cannot be named base, because that is the folder that all clusters share")
	case slices.ContainsFunc(render.Layers(), func(l render.Layer) bool { return overlaps(l.Dir, cfg.Path) }):
		return starter, config.Errorf("the starter uses folder %s for its layers; use --path clusters/NAME", cfg.Path)
	case cfg.SOPS == nil:
		return starter, nil
	}

	r, d := start(cfg, s, sources)
	d.Setup.SOPS = cfg.SOPS
	secretName, root := defaultKeySecret, s.Install.Root
	isThisCluster := root != nil && render.Path(root) == cfg.Path
	if isThisCluster && root.Spec.Decryption != nil && root.Spec.Decryption.SecretRef != nil {
		secretName = root.Spec.Decryption.SecretRef.Name
	}
	starter.AgeSecret = cmp.Or(cfg.SOPS.SecretName, secretName)

	keys, err := givenKeys(r, &d, true)
	starter.Recipients = ageRecipients(keys)
	if starter.Recipients == nil && isThisCluster {
		stored := sops.Stored(r.stored(ctx, &d, d.secretRef(starter.AgeSecret)))
		starter.Recipients = slices.Sorted(slices.Values(ageRecipients(stored)))
	}
	if err == nil && starter.Recipients == nil {
		err = config.Errorf("the config uses SOPS, so the starter needs the age key of %s; add --sops-age-key-file", cfg.Path)
	}
	return starter, err
}

// overlaps reports whether two folders are the same, or one is inside the other.
func overlaps(a, b string) bool {
	return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b+"/", a+"/")
}

func ageRecipients(keys []sops.Key) (recipients []string) {
	for _, key := range keys {
		if !key.IsPGP() {
			recipients = append(recipients, key.ID)
		}
	}
	return recipients
}

// SuggestPrerequisites returns the lines of a config for the repository's network plugin, if the config has none.
func SuggestPrerequisites(ctx context.Context, cfg *config.Config, s *state.State, sources Sources) []string {
	if cfg.Prerequisites != nil || s.Repo.Head.Err != nil || s.Target.Path == "" {
		return nil
	}
	r, d := start(cfg, s, sources)
	tree, _ := findInstance(ctx, r, &d) // without a tree there is only no suggestion
	if tree == nil {
		return nil
	}
	return prereq.Lines(prereq.TreeOf(tree.Builds()).Suggest())
}
