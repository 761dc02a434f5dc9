package plan

import (
	"context"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/sops"
)

// The repository is built without decrypting it. Only what fluxstrap installs itself is built with the real values.

// decryptionKeys returns the keys that the user gave, and those that the cluster has for Flux.
func (p *planner) decryptionKeys(ctx context.Context) (keys []sops.Key) {
	if p.takesKeys() {
		keys, _ = p.givenKeys(true) // planKeys reports a key that cannot be read
	}
	for _, name := range append(p.decryptionSecrets(), defaultKeySecret) {
		data, _, _ := p.lookup(ctx, p.secretRef(name)) // what stays encrypted is reported
		keys = append(keys, sops.Stored(data)...)
	}
	return keys
}

// decryptedBuilds returns the builds of the tree, with the values that only Flux would otherwise see.
func (p *planner) decryptedBuilds(ctx context.Context) []scan.Build {
	if p.decrypted.of == p.Tree {
		return p.decrypted.builds
	}
	p.decrypted.of, p.decrypted.builds = p.Tree, p.Builds()
	if slices.ContainsFunc(p.Builds(), func(b scan.Build) bool { return b.UsesSOPS }) {
		options := p.scanOptions(p.Source, p.Root)
		options.Live, options.Decrypt, options.Keys = nil, true, p.decryptionKeys(ctx)
		tree, err := scan.Run(ctx, p.Commit.Files(), options)
		p.failedRead(err)
		if err == nil {
			p.decrypted.builds = tree.Builds()
		}
	}
	return p.decrypted.builds
}

// decryptedTree remembers the decrypted builds of one tree.
type decryptedTree struct {
	of     *scan.Result
	builds []scan.Build
}
