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
// which is its latest, with all controllers. It also has Newest. Close it when it is no longer needed.
func ServePublished(ctx context.Context, set *tools.Set) (*httptest.Server, error) {
	dir, err := set.Cache.Entry(ctx, "published-"+Newest+"-"+layout, "Packing the manifests of earlier releases of Flux",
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
		content, err := readFiles(filepath.Join(source, version.Name()))
		if err != nil {
			return err
		}
		if err := content.publish(dir, version.Name()); err != nil {
			return err
		}
	}
	newest, err := newestFrom(ctx, filepath.Join(source, Next))
	if err != nil {
		return err
	}
	return newest.publish(dir, Newest)
}

// publish writes the two assets of a release.
func (f files) publish(dir, version string) (err error) {
	r, folder := Release{Version: version}, filepath.Join(dir, version)
	if err := f.pack(folder); err != nil {
		return err
	}
	if r.Archive, err = os.ReadFile(filepath.Join(folder, ArchiveName)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, r.ChecksumsName()), r.Checksums(), 0o600)
}
