package render

import (
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// HandEdits returns patches for all that the two objects contain beyond their options, such as SOPS settings.
func (s Sync) HandEdits(namespace string) ([]*unstructured.Unstructured, error) {
	_, pristine, err := GenerateSync(s.Options(namespace))
	if err != nil {
		return nil, err
	}
	// Another spelling of an option is not an edit: as a patch, it would override the option permanently.
	var pairs [][2]client.Object
	if s.Source != nil {
		source := s.Source.DeepCopy()
		if Pin(source) == "" {
			source.Spec.Reference = &sourcev1.GitRepositoryRef{}
		}
		source.Spec.Reference.Branch = pristine.Source.Spec.Reference.Branch
		pairs = append(pairs, [2]client.Object{pristine.Source, source})
	}
	if s.Root != nil {
		root := s.Root.DeepCopy()
		root.Spec.Path = pristine.Root.Spec.Path
		pairs = append(pairs, [2]client.Object{pristine.Root, root})
	}

	var patches []*unstructured.Unstructured
	for _, pair := range pairs {
		patch, err := mergePatch(pair[0], pair[1])
		if err != nil {
			return nil, fmt.Errorf("comparing %s with its generated form: %w", SyncFile, err)
		}
		if patch != nil {
			patches = append(patches, patch)
		}
	}
	return patches, nil
}

func mergePatch(from, to client.Object) (*unstructured.Unstructured, error) {
	to.GetObjectKind().SetGroupVersionKind(from.GetObjectKind().GroupVersionKind())
	to.SetCreationTimestamp(metav1.Time{})
	before, err := json.Marshal(from)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(to)
	if err != nil {
		return nil, err
	}
	difference, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil {
		return nil, err
	}
	patch := &unstructured.Unstructured{}
	if err := json.Unmarshal(difference, &patch.Object); err != nil || len(patch.Object) == 0 {
		return nil, err
	}
	patch.SetGroupVersionKind(from.GetObjectKind().GroupVersionKind())
	patch.SetName(from.GetName())
	patch.SetNamespace(from.GetNamespace())
	return patch, nil
}
