package charts

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// Real is a published chart. Its project's Go module contains it, so the lab fetches it as it does its tools.
type Real struct{ Name, module, folder string }

// Reals returns the real charts.
func Reals() []Real {
	return []Real{
		{"cilium", "github.com/cilium/cilium@v1.20.5", "install/kubernetes/cilium"},
		{"cert-manager", "github.com/cert-manager/cert-manager@v1.21.3", "deploy/charts/cert-manager"},
		{"podinfo", "github.com/stefanprodan/podinfo@v1.8.1-0.20250910200901-e86405a8674e", "charts/podinfo"},
	}
}

// In returns all the chart's files, under a folder.
func (r Real) In(ctx context.Context, dir string) (map[string]string, error) {
	source, err := tools.LabModule.Source(ctx, r.module)
	if err != nil {
		return nil, err
	}
	files, folder := map[string]string{}, os.DirFS(filepath.Join(source, r.folder))
	return files, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(folder, name)
		files[path.Join(dir, name)] = string(content)
		return err
	})
}

// Archive returns the chart as `helm package` would.
func (r Real) Archive(ctx context.Context) ([]byte, error) {
	files, err := r.In(ctx, r.Name)
	if err != nil {
		return nil, err
	}
	return pack(files)
}
