// Package release gets Flux's manifests, and generates gotk-components.yaml from them.
package release

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"github.com/fluxcd/pkg/tar"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// maxSize bounds a release, packed and unpacked. A real one unpacks to under 1 MiB.
const maxSize = 64 << 20

// ErrTooLarge is returned for a release past the limit.
var ErrTooLarge = errors.New("a Flux release may unpack to at most 64 MiB")

// Source is where manifests come from: a flux CLI, a local archive or folder, or a release server.
type Source struct {
	config.Release
	// HTTP carries no credentials: a release server redirects to other hosts.
	HTTP *http.Client
	// CacheDir keeps downloads. With none, each run downloads again.
	CacheDir string
}

// Generate returns gotk-components.yaml for the version and options that the run asks for.
func (s Source) Generate(ctx context.Context, options install.Options) (string, error) {
	switch {
	case s.FluxBinary != "":
		return s.export(ctx, options)
	case s.local():
		return generate(options, s.copyLocal)
	}
	archive, err := s.download(ctx, options.Version)
	if err != nil {
		return "", err
	}
	return generate(options, func(dir string) error { return unpack(bytes.NewReader(archive), dir) })
}

// Serves reports whether Generate can be asked for version in a run whose own version is target.
// A flux CLI, an archive and a folder each hold one version only.
func (s Source) Serves(version, target string) bool {
	return version == target || s.FluxBinary == "" && !s.local()
}

func (s Source) local() bool { return s.Manifests != "" && !strings.Contains(s.Manifests, "://") }

func (s Source) baseURL() string {
	return strings.TrimSuffix(cmp.Or(s.Manifests, install.MakeDefaultOptions().BaseURL), "/")
}

// generate runs flux2's generator on a fresh copy of the manifests, since it writes beside them.
func generate(options install.Options, fill func(dir string) error) (string, error) {
	dir, err := manifestgen.MkdirTempAbs("", "fluxstrap-release-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := fill(dir); err != nil {
		return "", err
	}
	if err := checkContents(dir, options); err != nil {
		return "", err
	}
	flux.KustomizeLock.Lock()
	defer flux.KustomizeLock.Unlock()
	manifest, err := install.Generate(options, dir)
	if err != nil {
		return "", fmt.Errorf("generating the manifests of Flux %s: %w", options.Version, err)
	}
	return manifest.Content, nil
}

// Since Flux 2.0, source-controller 1.N belongs to Flux 2.N.
var sourceImage = regexp.MustCompile(`source-controller:v1\.(\d+)\.`)

// checkContents catches manifests that lack a controller, or are of another
// release: they do not state their version, and would be labelled with a wrong one.
func checkContents(dir string, options install.Options) error {
	for _, component := range options.Components {
		manifest, err := os.ReadFile(filepath.Join(dir, component+".yaml"))
		if err != nil {
			return fmt.Errorf("the manifests of Flux %s contain no %s.yaml", options.Version, component)
		}
		image := sourceImage.FindSubmatch(manifest)
		if image != nil && string(image[1]) != fmt.Sprint(flux.Minor(options.Version)) {
			return fmt.Errorf("the manifests are for Flux 2.%s, not %s; set their version with --version",
				image[1], options.Version)
		}
	}
	return nil
}

func (s Source) copyLocal(dir string) error {
	source, err := os.Open(s.Manifests)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	entries, err := source.ReadDir(0)
	if err != nil { // not a folder
		return unpack(source, dir)
	}

	var total int64
	for _, entry := range entries {
		name := filepath.Join(s.Manifests, entry.Name())
		info, err := os.Stat(name)
		if err != nil || !info.Mode().IsRegular() || filepath.Ext(name) != ".yaml" {
			continue
		}
		if total += info.Size(); total > maxSize {
			return ErrTooLarge
		}
		content, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, entry.Name()), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func unpack(archive io.Reader, dir string) error {
	err := tar.Untar(archive, dir, tar.WithMaxUntarSize(maxSize))
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "bigger than max archive size"): // pkg/tar 1.2 has no error value for it
		return ErrTooLarge
	}
	return fmt.Errorf("unpacking %s: %w", archiveName, err)
}
