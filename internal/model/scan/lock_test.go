package scan

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"golang.org/x/sync/errgroup"

	"github.com/fluxstrap/fluxstrap/internal/clients/release"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// The scan replaces kustomize's OpenAPI schema, which the generator reads. Without the lock, -race reports that.
func TestAScanCanRunWhileFluxManifestsAreGenerated(t *testing.T) {
	const controller = `apiVersion: apps/v1
kind: Deployment
metadata: {name: source-controller}
spec: {template: {spec: {containers: [{name: manager, args: [a, b, c, d, e, f, g]}]}}}
`
	// kustomize reads the schema only for a kind that is not built in.
	var custom string
	for i := range 30 {
		custom += document("example.com/v1", "Thing", fmt.Sprint("thing-", i), "")
	}
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"rbac.yaml":              {Data: []byte(custom)},
		"source-controller.yaml": {Data: []byte(controller)},
	})
	if err != nil {
		t.Fatal(err)
	}
	manifests := release.Source{Release: config.Release{Manifests: dir}}
	wanted := install.MakeDefaultOptions()
	wanted.Components = []string{"source-controller"}
	wanted.NetworkPolicy = false
	files := repo{
		"cluster/kustomization.yaml": "{resources: [a.yaml], namespace: shop, openapi: {path: schema.json}}",
		"cluster/schema.json":        `{"definitions": {}}`,
		"cluster/a.yaml":             configMap("a", ""),
	}

	scanning, stop := context.WithCancel(t.Context())
	var generator errgroup.Group
	generator.Go(func() error {
		for {
			generated, err := manifests.Generate(t.Context(), wanted)
			if err != nil || !strings.Contains(generated, "namespace: flux-system") {
				return errors.Join(fmt.Errorf("the generator returned %q", generated), err)
			}
			if scanning.Err() != nil {
				return nil
			}
		}
	})
	for range 3 {
		objects, err := Folder(files, "cluster")
		if err != nil || names(objects) != "a" {
			t.Errorf("the scan built %q, with the error %v", names(objects), err)
		}
	}
	stop()
	if err := generator.Wait(); err != nil {
		t.Error(err)
	}
}
