package plan

import (
	"context"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/sops"
)

// The repository is built without decrypting it. Only what fluxstrap installs itself is built with the real values.

// decryptedFiles shows the SOPS files of a commit in plain text, as far as the keys decrypt them.
type decryptedFiles struct {
	scan.Files
	keys []sops.Key
}

// Read implements scan.Files. A build marks the objects of a file that stays encrypted.
func (d decryptedFiles) Read(name string) ([]byte, error) {
	content, err := d.Files.Read(name)
	if _, tooLarge := flux.CheckYAML(name, content); err != nil || tooLarge != nil { // the build reports both
		return content, err
	}
	if plain, err := sops.Decrypt(content, d.keys); err == nil {
		return plain, nil
	}
	return content, nil
}

// decryptedFiles uses the keys that the user gave, and those that the cluster has for Flux.
func (p *planner) decryptedFiles(ctx context.Context) decryptedFiles {
	var keys []sops.Key
	if p.takesKeys() {
		keys, _ = p.givenKeys(true) // planKeys reports a key that cannot be read
	}
	for _, name := range append(p.decryptionSecrets(), defaultKeySecret) {
		data, _, _ := p.lookup(ctx, p.secretRef(name)) // what stays encrypted is reported
		keys = append(keys, sops.Stored(data)...)
	}
	return decryptedFiles{p.Commit.Files(), keys}
}

// decryptedBuilds returns the builds of the tree, with the values that only Flux would otherwise see.
func (p *planner) decryptedBuilds(ctx context.Context) []scan.Build {
	if p.decrypted.of == p.Tree {
		return p.decrypted.builds
	}
	p.decrypted.of, p.decrypted.builds = p.Tree, p.Builds()
	hidden := slices.ContainsFunc(p.Built(), func(o scan.Object) bool { return o.Encrypted }) ||
		slices.ContainsFunc(p.Builds(), func(b scan.Build) bool { return b.Unknown != "" })
	if !hidden {
		return p.decrypted.builds
	}
	if files := p.decryptedFiles(ctx); len(files.keys) > 0 {
		options := p.scanOptions(p.Source, p.Root)
		options.Live = nil
		tree, err := scan.Run(ctx, files, options)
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
