package release

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// ServePublished starts a server that stands for Flux's release pages. It has every release from 2.2.3 to Next,
// with all controllers. Close it when it is no longer needed.
func ServePublished(ctx context.Context, set *tools.Set) (*httptest.Server, error) {
	dir, err := set.Cache.Entry(ctx, "published-"+Next+"-"+layout, "Packing the manifests of earlier releases of Flux",
		func(dir string) error { return packPublished(ctx, dir) })
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/latest", http.RedirectHandler("/tag/"+Next, http.StatusFound))
	mux.HandleFunc("/tag/"+Next, func(http.ResponseWriter, *http.Request) {})
	mux.Handle("/download/", http.StripPrefix("/download", http.FileServer(http.Dir(dir))))
	return httptest.NewServer(mux), nil
}

func packPublished(ctx context.Context, dir string) error {
	source, err := tools.PublishedManifests(ctx)
	if err != nil {
		return err
	}
	versions, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, version := range versions {
		r, folder := Release{Version: version.Name()}, filepath.Join(dir, version.Name())
		content, err := readFiles(filepath.Join(source, r.Version))
		if err != nil {
			return err
		}
		if err := content.pack(folder); err != nil {
			return err
		}
		r.Archive, err = os.ReadFile(filepath.Join(folder, ArchiveName))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, r.ChecksumsName()), r.Checksums(), 0o600); err != nil {
			return err
		}
	}
	return nil
}
