package kube

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/fluxcd/pkg/apis/kustomize"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Overlay is the part of a kustomization.yaml that Flux's objects can carry inline.
type Overlay struct {
	Patches []kustomize.Patch `json:"patches,omitempty"`
	Images  []kustomize.Image `json:"images,omitempty"`
}

// Apply runs kustomize on the manifests. It reads no file.
func (o Overlay) Apply(manifests []byte) (result []byte, err error) {
	for i, patch := range o.Patches {
		if _, err := flux.CheckYAML(fmt.Sprintf("patch %d", i+1), []byte(patch.Patch)); err != nil {
			return nil, err
		}
	}
	const input = "input.yaml"
	kustomization, err := json.Marshal(struct {
		Overlay
		Resources []string `json:"resources"`
	}{o, []string{input}})
	files := filesys.MakeFsInMemory()
	err = errors.Join(err, files.WriteFile(input, manifests), files.WriteFile("kustomization.yaml", kustomization))
	if err != nil {
		return nil, err
	}

	flux.KustomizeLock.Lock()
	defer flux.KustomizeLock.Unlock()
	defer func() {
		if cause := recover(); cause != nil { // kustomize 5.8 panics on some malformed patches
			err = fmt.Errorf("kustomize failed: %v", cause)
		}
	}()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, ".")
	if err != nil {
		return nil, err
	}
	return built.AsYaml()
}
