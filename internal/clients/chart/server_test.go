package chart

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"io"
	"io/fs"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-containerregistry/pkg/registry"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	helmregistry "helm.sh/helm/v4/pkg/registry"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
	"sigs.k8s.io/yaml"
)

// tree is a folder of files.
type tree map[string]string

func (f tree) Paths() []string { return slices.Sorted(maps.Keys(f)) }

func (f tree) Read(name string) ([]byte, error) {
	content, found := f[name]
	if !found {
		return nil, fs.ErrNotExist
	}
	return []byte(content), nil
}

// app returns the files of the chart in the folder app.
func app(version string, more tree) tree {
	files := tree{"app/Chart.yaml": "{apiVersion: v2, name: app, version: '" + version + "'}"}
	for name, content := range more {
		files["app/"+name] = content
	}
	return files
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pack(t *testing.T, files tree) []byte {
	t.Helper()
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for _, name := range files.Paths() {
		check(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))}))
		_, err := io.WriteString(archive, files[name])
		check(t, err)
	}
	check(t, archive.Close())
	check(t, zipped.Close())
	return out.Bytes()
}

func helmRelease(t *testing.T, spec string) *helmv2.HelmRelease {
	t.Helper()
	hr := &helmv2.HelmRelease{}
	check(t, yaml.UnmarshalStrict([]byte("{metadata: {name: app, namespace: apps}, spec: {"+spec+"}}"), hr))
	return hr
}

// outcome returns the name and version of the chart that an origin leads to, or the error's text.
func outcome(t *testing.T, o Origin) string {
	t.Helper()
	release := Release{HelmRelease: helmRelease(t, ""), Origin: o, Gates: Gates{DisableChartDigestTracking: true}}
	rendered, err := (&Client{}).Render(t.Context(), release, nil)
	if err != nil {
		return err.Error()
	}
	return rendered.Chart
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("want %q, got %q", want, got)
	}
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// serveTLS also returns the certificate to trust.
func serveTLS(t *testing.T, handler http.Handler) (*httptest.Server, []byte) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func withLogin(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if username, password, _ := r.BasicAuth(); username != "robot" || password != "letmein" {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func ociURL(server *httptest.Server, path string) string {
	return ociScheme + server.Listener.Addr().String() + path
}

// testRegistry is an OCI registry with the repository charts/app. A test serves it in the way that it needs.
type testRegistry struct {
	http.Handler
	*remote.Repository
}

// newRegistry has the chart app under each tag, with the tag as its version.
func newRegistry(t *testing.T, tags ...string) testRegistry {
	t.Helper()
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	repository, err := remote.NewRepository(serve(t, handler).Listener.Addr().String() + "/charts/app")
	check(t, err)
	repository.PlainHTTP = true
	r := testRegistry{handler, repository}
	for _, tag := range tags {
		r.push(t, tag, helmregistry.ChartLayerMediaType, pack(t, app(strings.ReplaceAll(tag, "_", "+"), nil)), nil)
	}
	return r
}

// push stores a manifest with one layer.
func (r testRegistry) push(t *testing.T, tag, mediaType string, content []byte, notes map[string]string) ocispec.Descriptor {
	t.Helper()
	layer, err := oras.PushBytes(t.Context(), r.Repository, mediaType, content)
	check(t, err)
	layer.Annotations = notes
	manifest, err := oras.PackManifest(t.Context(), r.Repository, oras.PackManifestVersion1_0,
		helmregistry.ConfigMediaType, oras.PackManifestOptions{Layers: []ocispec.Descriptor{layer}})
	check(t, err)
	check(t, r.Tag(t.Context(), manifest, tag))
	return manifest
}
