package scan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
)

// decryptedSources are the files that are decrypted before a build. They stay in memory, and never reach the
// scratch folder.
type decryptedSources struct {
	contents map[string][]byte
	values   []secret.Value
	// err names the first file that could not be decrypted.
	err error
	// needed says that the build failed without that file, so any object may lack a patch.
	needed bool
}

// decryptSources decrypts the files of each secretGenerator and each patch, in dir and in the folders that it lists.
// As in kustomize-controller 1.9, the deprecated fields, such as bases and patchesStrategicMerge, do not count.
func (e *export) decryptSources(dir string, keys []sops.Key, visited map[string]bool) {
	if visited[dir] {
		return
	}
	visited[dir] = true
	var k types.Kustomization
	if k.Unmarshal(e.kustomizationText(dir)) != nil {
		return // the build reports it
	}
	decrypt := func(file string, format sops.Format) { e.decryptSource(path.Join(dir, file), format, keys) }
	for _, generator := range k.SecretGenerator {
		for _, entry := range generator.FileSources {
			key, file, _ := strings.Cut(entry, "=")
			decrypt(cmp.Or(file, key), sops.FormatOf(key))
		}
		for _, file := range generator.EnvSources {
			format := sops.FormatOf(file)
			if format == sops.Binary {
				format = sops.Dotenv
			}
			decrypt(file, format)
		}
	}
	for _, patch := range k.Patches {
		decrypt(patch.Path, sops.FormatOf(patch.Path))
	}
	for _, entry := range slices.Concat(k.Resources, k.Components) {
		if folder := path.Join(dir, entry); e.artifact.hasDir(folder) {
			e.decryptSources(folder, keys, visited)
		}
	}
}

// kustomizationText returns the kustomization that the build reads in dir, or nil.
func (e *export) kustomizationText(dir string) []byte {
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		if text, generated := e.generated[path.Join(dir, base)]; generated {
			return text
		}
	}
	if file := e.kustomizationIn(dir); file != "" {
		return e.content(file)
	}
	return nil
}

// decryptSource replaces a file for the whole build, also where another entry lists it.
func (e *export) decryptSource(name string, format sops.Format, keys []sops.Key) {
	_, done := e.decrypted.contents[name]
	if done || !e.artifact.hasFile(name) || !format.IsEncrypted(e.content(name)) {
		return
	}
	plain, err := sops.Decrypt(e.content(name), format, format, keys)
	if err != nil {
		e.decrypted.err = cmp.Or(e.decrypted.err, fmt.Errorf("%s: %w", e.artifact.origin(name), err))
		return
	}
	e.limits.checkInline(e.artifact.origin(name), string(plain.Content))
	e.decrypted.contents[name] = plain.Content
	e.decrypted.values = append(e.decrypted.values, plain.Values...)
}

// served returns a file as kustomize gets it. It returns nil once a limit is exceeded.
func (e *export) served(name string) []byte {
	if plain, decrypted := e.decrypted.contents[name]; decrypted && e.limits.err == nil {
		return plain
	}
	return e.content(name)
}
