package release

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// nextControllers is the version of both controllers in the release Next.
const nextControllers = "v1.9.5"

// fromSource builds the release Next from the Go modules of flux2 and the two controllers.
func fromSource(ctx context.Context) (files, error) {
	flux2, err := tools.LabModule.Source(ctx, "github.com/fluxcd/flux2/v2@"+Next)
	if err != nil {
		return nil, err
	}
	content := files{}
	for name, dir := range map[string]string{rbacFile: "rbac", policiesFile: "policies"} {
		if content[name], err = build(filesys.MakeFsOnDisk(), filepath.Join(flux2, "manifests", dir)); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{"source-controller", "kustomize-controller"} {
		source, err := tools.FluxModule.Source(ctx, "github.com/fluxcd/"+name+"@"+nextControllers)
		if err != nil {
			return nil, err
		}
		if content[name+".yaml"], err = buildController(name, filepath.Join(flux2, "manifests", "bases", name),
			source); err != nil {
			return nil, err
		}
	}
	return content, nil
}

// buildController builds flux2's base for a controller. The base names two assets of the
// controller's release by URL; they are built from the controller's source instead.
func buildController(name, base, source string) ([]byte, error) {
	content, err := readFiles(base)
	if err != nil {
		return nil, err
	}
	content["kustomization.yaml"] = regexp.MustCompile(`https://\S+/`).ReplaceAll(content["kustomization.yaml"], nil)
	for asset, dir := range map[string]string{".crds.yaml": "crd", ".deployment.yaml": "manager"} {
		if content[name+asset], err = build(filesys.MakeFsOnDisk(), filepath.Join(source, "config", dir)); err != nil {
			return nil, err
		}
	}
	memory := filesys.MakeFsInMemory()
	for file, data := range content {
		if err := memory.WriteFile("/"+file, data); err != nil {
			return nil, fmt.Errorf("stage %s: %w", file, err)
		}
	}
	return build(memory, "/")
}

func readFiles(dir string) (files, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("list a base: %w", err)
	}
	content := files{}
	for _, entry := range entries {
		if content[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name())); err != nil {
			return nil, fmt.Errorf("read a base: %w", err)
		}
	}
	return content, nil
}

func build(fs filesys.FileSystem, dir string) ([]byte, error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy // The order of the kustomize CLI, which makes the real archives.
	resources, err := krusty.MakeKustomizer(options).Run(fs, dir)
	if err != nil {
		return nil, fmt.Errorf("build %s: %w", dir, err)
	}
	return resources.AsYaml()
}
