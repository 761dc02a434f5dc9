// Package release makes Flux's manifests.tar.gz for a few versions, without asking GitHub.
package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// The releases that the lab serves.
const (
	Old     = "v" + tools.OldFluxVersion
	Default = "v" + tools.FluxVersion
	// Next holds source-controller and kustomize-controller only.
	Next = "v2.9.5"
	// Newest is served only by ServePublished.
	Newest = "v2.10.0"
)

// ArchiveName is the name of the release asset that holds the manifests.
const ArchiveName = "manifests.tar.gz"

// layout is part of the cache key: raise it when a change here alters an archive.
const layout = "1"

// Release is one version of Flux.
type Release struct {
	// Version starts with "v".
	Version string
	// Archive is the content of manifests.tar.gz, and Path is that file in the cache.
	Archive []byte
	Path    string
}

// ChecksumsName is the name of the release asset that holds the checksums.
func (r Release) ChecksumsName() string {
	return "flux_" + strings.TrimPrefix(r.Version, "v") + "_checksums.txt"
}

// Checksums returns the content of that asset.
func (r Release) Checksums() []byte {
	return fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(r.Archive), ArchiveName)
}

// files holds an archive's content by file name.
type files map[string][]byte

// Ensure returns the releases by version, making those that are not in the cache.
func Ensure(ctx context.Context, set *tools.Set) (map[string]Release, error) {
	releases := map[string]Release{}
	for version, produce := range map[string]func() (files, error){
		Old:     func() (files, error) { return fromCLI(ctx, set.OldFlux) },
		Default: func() (files, error) { return fromCLI(ctx, set.Flux) },
		Next:    func() (files, error) { return fromSource(ctx) },
	} {
		dir, err := set.Cache.Entry(ctx, "release-"+version+"-"+layout, "Packing the manifests of Flux "+version,
			func(dir string) error {
				content, err := produce()
				if err != nil {
					return err
				}
				return content.pack(dir)
			})
		if err != nil {
			return nil, err
		}
		path := filepath.Join(dir, ArchiveName)
		archive, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("read Flux %s: %w", version, err)
		}
		releases[version] = Release{Version: version, Archive: archive, Path: path}
	}
	return releases, nil
}

func (f files) pack(dir string) error {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	w := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(f[name]))}); err != nil {
			return fmt.Errorf("pack %s: %w", name, err)
		}
		if _, err := w.Write(f[name]); err != nil {
			return fmt.Errorf("pack %s: %w", name, err)
		}
	}
	if err := errors.Join(w.Close(), zipped.Close(), os.MkdirAll(dir, 0o750)); err != nil {
		return fmt.Errorf("finish the archive: %w", err)
	}
	return os.WriteFile(filepath.Join(dir, ArchiveName), archive.Bytes(), 0o600)
}
