package scan

import (
	"encoding/json"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// betaPatches returns the patches in the two fields that only the beta versions of a Kustomization have.
func betaPatches(obj *unstructured.Unstructured) (patches []kustomize.Patch) {
	if obj.GroupVersionKind().Version == kustomizev1.GroupVersion.Version {
		return nil
	}
	beta, err := decode[struct {
		Spec struct {
			StrategicMerge []apiextensionsv1.JSON    `json:"patchesStrategicMerge"`
			JSON6902       []kustomize.JSON6902Patch `json:"patchesJson6902"`
		} `json:"spec"`
	}](obj)
	if err != nil {
		return nil // the check of its schema reports this
	}
	for _, patch := range beta.Spec.StrategicMerge {
		patches = append(patches, kustomize.Patch{Patch: string(patch.Raw)})
	}
	for _, patch := range beta.Spec.JSON6902 {
		text, _ := json.Marshal(patch.Patch) // it was decoded from JSON
		patches = append(patches, kustomize.Patch{Patch: string(text), Target: &patch.Target})
	}
	return patches
}
