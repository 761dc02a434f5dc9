package tools

import (
	"context"
	"path/filepath"
)

// PublishedManifests returns a folder with the manifests of each release of Flux from 2.2.3 on, as they were published.
// The Flux Operator's module contains them. Nothing is built.
func PublishedManifests(ctx context.Context) (string, error) {
	source, err := LabModule.Source(ctx, operatorModule, "GOTOOLCHAIN="+operatorToolchain)
	return filepath.Join(source, "config", "data", "flux"), err
}
