package chart

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// previewFrom renders an origin as a new run would, and returns the chart's name and version.
func previewFrom(t *testing.T, dir string, fetch bool, o Origin) (string, error) {
	t.Helper()
	previewer := NewPreviewer(&Cache{Dir: dir, Fetch: fetch, Progress: func(finding.Event) {}})
	preview, err := previewer.Preview(t.Context(), Release{HelmRelease: helmRelease(t, ""), Origin: o}, Cluster{Kubernetes: 34})
	if err != nil || preview.Err != nil {
		return "", errors.Join(err, errorOf(preview))
	}
	return preview.Chart, nil
}

func errorOf(p *Preview) error {
	if p == nil {
		return nil
	}
	return p.Err
}

func TestTheCacheUsesTheNetworkOnlyToFetch(t *testing.T) {
	newest, requests := "1.0.0", 0
	server := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests++
		switch r.URL.Path {
		case "/index.yaml":
			_, _ = fmt.Fprintf(w, "entries: {app: [{version: %s, urls: [app.tgz]}]}", newest)
		case "/app.tgz":
			_, _ = w.Write(pack(t, app(newest, nil)))
		default:
			http.NotFound(w, r)
		}
	}))
	dir := t.TempDir()
	expect := func(fetch bool, o Origin, want string, wantRequests int) {
		t.Helper()
		requests = 0
		got, err := previewFrom(t, dir, fetch, o)
		if got = fmt.Sprint(got, err); !strings.Contains(got, want) || requests != wantRequests {
			t.Errorf("%s: got %q after %d requests, and want %q after %d", o, got, requests, want, wantRequests)
		}
	}
	pinned, ranged := Origin{URL: server.URL, Chart: "app", Version: "1.0.0"}, Origin{URL: server.URL, Chart: "app", Version: "1.x"}
	expect(false, pinned, ErrNotCached.Error(), 0)
	expect(true, pinned, "app 1.0.0", 2)
	expect(true, ranged, "app 1.0.0", 2)
	newest = "1.1.0"
	expect(true, pinned, "app 1.0.0", 0)
	expect(false, ranged, "app 1.0.0", 0)
	expect(true, ranged, "app 1.1.0", 2)
	expect(true, Origin{URL: server.URL, Chart: "app", Version: "2.0.0"}, "none of its 1 versions", 1)
	expect(true, Origin{URL: server.URL, Chart: "web"}, "has no chart web", 1)
	expect(true, Origin{URL: server.URL + "/private", Chart: "app", Access: Access{Private: true}}, ErrDenied.Error(), 1)

	server.Close()
	expect(true, ranged, "app 1.1.0", 0)
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	check(t, err)
	for _, file := range files {
		check(t, os.Truncate(file, 20))
	}
	expect(false, pinned, ErrNotCached.Error(), 0)
	expect(true, pinned, ErrUnreachable.Error(), 0)
}

func TestTheCacheKeepsTheDigestOfAnArtifact(t *testing.T) {
	registry, dir := newRegistry(t, "1.0.0"), t.TempDir()
	o := Origin{URL: ociScheme + registry.Reference.String(), Artifact: &sourcev1.OCIRepositoryRef{Tag: "1.0.0"}, Access: Access{PlainHTTP: true}}
	fetched, err := previewFrom(t, dir, true, o)
	check(t, err)
	cached, err := previewFrom(t, dir, false, o)
	check(t, err)
	if cached != fetched || !strings.HasPrefix(cached, "app 1.0.0+") {
		t.Errorf("fetched %q, and then read %q", fetched, cached)
	}

	file := filepath.Join(dir, "file")
	check(t, os.WriteFile(file, nil, 0o600))
	if _, err := previewFrom(t, file, true, o); !errors.Is(err, ErrCache) {
		t.Errorf("got %v for a cache that is a file", err)
	}
}
