package render

import (
	"cmp"
	"strings"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// The options that shape the two sync objects.

// SignersSecret contains the public keys that the root source trusts. It is not in Git, which it guards.
const SignersSecret = "fluxstrap-signers"

func (s Setup) syncPatch(apiVersion, kind, spec string, values []any) config.Patch {
	return config.Patch{
		Target: config.Selector{Kind: kind, Name: s.Namespace},
		Patch:  manifest("{apiVersion: "+apiVersion+", kind: "+kind+", metadata: {name: any}, spec: "+spec+"}", values...),
	}
}

func (s Setup) rootPatch(spec string, values ...any) config.Patch {
	return s.syncPatch("kustomize.toolkit.fluxcd.io/v1", "Kustomization", spec, values)
}

func (s Setup) sourcePatch(spec string, values ...any) config.Patch {
	return s.syncPatch("source.toolkit.fluxcd.io/v1", "GitRepository", spec, values)
}

func (s Setup) sops() part {
	return part{name: "sops", from: features(config.Features{SOPS: s.SOPS}), patches: []config.Patch{
		s.rootPatch("{decryption: {provider: sops, secretRef: {name: %s}}}", s.AgeSecret),
	}}
}

func (s Setup) signedCommits() part {
	return part{name: "signed-commits", from: features(config.Features{SignedCommits: s.SignedCommits}), patches: []config.Patch{
		s.sourcePatch("{verify: {mode: HEAD, secretRef: {name: %s}}}", SignersSecret),
	}}
}

func (s Setup) sync() part {
	p := part{name: "sync", from: features(config.Features{Root: s.Root})}
	r := cmp.Or(s.Root, &config.Root{})
	duration := func(d time.Duration) string { return strings.TrimPrefix(d.String(), "0s") }
	spec := struct {
		Interval      string `json:"interval,omitempty"`
		RetryInterval string `json:"retryInterval,omitempty"`
		Timeout       string `json:"timeout,omitempty"`
		Prune         *bool  `json:"prune,omitempty"`
		Wait          bool   `json:"wait,omitempty"`
	}{duration(r.ApplyInterval), duration(r.RetryInterval), duration(r.Timeout), r.Prune, r.Wait}
	if p.patches = []config.Patch{s.rootPatch("%s", spec)}; len(r.Ignore) > 0 {
		p.patches = append(p.patches, s.sourcePatch("{ignore: %s}", strings.Join(r.Ignore, "\n")))
	}
	return p
}

// inputs has nothing to apply. Its header tells whoever restores the cluster what Git does not contain.
func (s Setup) inputs() part {
	return part{name: "inputs", from: features(config.Features{Secrets: s.Secrets, ConfigMaps: s.ConfigMaps})}
}

// prerequisites has only a header. With it, a rebuild that has no config file installs them too.
func (s Setup) prerequisites() part {
	return part{name: "prerequisites", from: features(config.Features{Prerequisites: s.Prerequisites})}
}
