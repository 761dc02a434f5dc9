package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func manifests(tag string) fstest.MapFS {
	return fstest.MapFS{
		"rbac.yaml": {Mode: 0o600, Data: []byte("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tiny}}")},
		"source-controller.yaml": {Mode: 0o600, Data: []byte(`apiVersion: apps/v1
kind: Deployment
metadata: {name: source-controller}
spec: {template: {spec: {containers: [{name: manager, args: [a, b, c, d, e, f, g], image: "fluxcd/source-controller:` + tag + `"}]}}}
`)},
	}
}

func pack(t *testing.T, files fstest.MapFS) []byte {
	t.Helper()
	var out bytes.Buffer
	zip, err := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	check(t, err)
	archive := tar.NewWriter(zip)
	check(t, errors.Join(archive.AddFS(files), archive.Close(), zip.Close()))
	return out.Bytes()
}

// mirror serves archive as v2.9.5, beside the checksum of listed, and counts requests.
func mirror(t *testing.T, archive, listed []byte) (Source, *atomic.Int32) {
	t.Helper()
	files := http.FileServerFS(fstest.MapFS{
		"download/v2.9.5/manifests.tar.gz":         {Data: archive},
		"download/v2.9.5/flux_2.9.5_checksums.txt": {Data: fmt.Appendf(nil, "00  install.yaml\n%x  manifests.tar.gz\n", sha256.Sum256(listed))},
	})
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		files.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	url := strings.Replace(server.URL, "://", "://me:hunter2@", 1)
	return Source{Release: config.Release{Manifests: url}, HTTP: server.Client(), CacheDir: t.TempDir()}, &requests
}

func local(path string) Source { return Source{Release: config.Release{Manifests: path}} }

func localArchive(t *testing.T, content []byte) Source {
	t.Helper()
	file := filepath.Join(t.TempDir(), archiveName)
	check(t, os.WriteFile(file, content, 0o600))
	return local(file)
}

func localFolder(t *testing.T, files fstest.MapFS) Source {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, files))
	return local(dir)
}

func options(version string) install.Options {
	o := install.MakeDefaultOptions()
	o.Version, o.Components, o.NetworkPolicy = version, []string{flux.Source}, false
	return o
}

func TestEverySourceGivesTheSameFile(t *testing.T) {
	files := manifests("v1.9.5")
	archive := pack(t, files)
	server, _ := mirror(t, archive, archive)
	want, err := server.Generate(t.Context(), options("v2.9.5"))
	if err != nil || !strings.Contains(want, "/fluxcd/source-controller:v1.9.5") {
		t.Fatalf("got %s, %v", want, err)
	}
	folder := localFolder(t, files)
	for _, source := range []Source{localArchive(t, archive), folder} {
		if got, err := source.Generate(t.Context(), options("v2.9.5")); err != nil || got != want {
			t.Errorf("%s: got %s, %v", source.Manifests, got, err)
		}
	}
	if entries, err := os.ReadDir(folder.Manifests); err != nil || len(entries) != len(files) {
		t.Errorf("the user's folder now holds %v, %v", entries, err)
	}
}

func TestCache(t *testing.T) {
	archive := pack(t, manifests("v1.9.5"))
	source, requests := mirror(t, archive, archive)
	expect := func(when string, want int32) {
		t.Helper()
		got, err := source.download(t.Context(), "v2.9.5")
		if n := requests.Swap(0); err != nil || n != want || !bytes.Equal(got, archive) {
			t.Errorf("%s: %d requests, %v", when, n, err)
		}
	}
	expect("cold", 2)
	expect("warm", 0)
	cached, err := filepath.Glob(filepath.Join(source.CacheDir, "*", archiveName))
	check(t, err)
	check(t, os.Truncate(cached[0], 10))
	expect("damaged", 2)
	expect("healed", 0)
	source.CacheDir = cached[0]
	expect("unwritable", 2)
}

func TestRefusals(t *testing.T) {
	good := pack(t, manifests("v1.9.5"))
	server, _ := mirror(t, good, good)
	altered, _ := mirror(t, good, []byte("other"))
	half := &fstest.MapFile{Mode: 0o600, Data: make([]byte, maxSize/2+1)}
	huge := fstest.MapFS{"a.yaml": half, "b.yaml": half}
	for _, tt := range []struct {
		source        Source
		version, want string
	}{
		{altered, "v2.9.5", "does not match the release's checksums"},
		{server, "v2.9.99", "404 Not Found"},
		{localArchive(t, pack(t, huge)), "v2.9.5", "at most 64 MiB"},
		{localFolder(t, huge), "v2.9.5", "at most 64 MiB"},
		{localArchive(t, []byte("<html>")), "v2.9.5", "unpacking manifests.tar.gz"},
		{localFolder(t, manifests("v1.8.2")), "v2.9.5", "for Flux 2.8, not v2.9.5"},
		{local(t.TempDir()), "v2.9.5", "contain no source-controller.yaml"},
	} {
		_, err := tt.source.Generate(t.Context(), options(tt.version))
		if err == nil || !strings.Contains(err.Error(), tt.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, tt.want)
		}
	}
	if kept, err := os.ReadDir(altered.CacheDir); err != nil || len(kept) > 0 {
		t.Errorf("a mismatch was cached: %v, %v", kept, err)
	}
}
