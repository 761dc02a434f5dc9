package app

import (
	"slices"
	"testing"
)

func TestClusterFolders(t *testing.T) {
	got := clusterFolders([]string{
		"README.md", "apps/web/app.yaml", "clusters/README.md", "clusters/staging/apps.yaml",
		"clusters/eu/prod/apps.yaml", "clusters/eu/prod/flux-system/gotk-sync.yaml", "home/flux-system/gotk-sync.yaml",
	}, "flux-system")
	want := []string{"clusters/eu/prod (has Flux)", "clusters/staging", "home (has Flux)"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
