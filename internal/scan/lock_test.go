package scan

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/install"
	"golang.org/x/sync/errgroup"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/release"
)

// The scan replaces kustomize's OpenAPI schema, which the generator reads. Without the lock, -race reports that.
func TestAScanCanRunWhileFluxManifestsAreGenerated(t *testing.T) {
	const controller = `apiVersion: apps/v1
kind: Deployment
metadata: {name: source-controller}
spec: {template: {spec: {containers: [{name: manager, args: [a, b, c, d, e, f, g]}]}}}
`
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"rbac.yaml":              {Data: []byte("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tiny}}")},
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

	for range 3 {
		var generated string
		var generator errgroup.Group
		generator.Go(func() (err error) {
			generated, err = manifests.Generate(t.Context(), wanted)
			return err
		})
		objects, err := Folder(files, "cluster")
		if err != nil || names(objects) != "a" {
			t.Errorf("the scan built %q, with the error %v", names(objects), err)
		}
		err = generator.Wait()
		if err != nil || !strings.Contains(generated, "namespace: flux-system") {
			t.Errorf("the generator returned %q, with the error %v", generated, err)
		}
	}
}
