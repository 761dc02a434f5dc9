package scan

import (
	"encoding/base64"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/sops"
)

// sopsMarker opens every value that SOPS has encrypted, in any file format.
const sopsMarker = sops.Marker

// IsSealed is true for an object that SOPS has encrypted, and for a Secret
// that was generated from such a file.
func IsSealed(obj *unstructured.Unstructured) bool {
	if hasSOPSMetadata(obj) {
		return true
	}
	if obj.GetKind() == kindSecret {
		for _, value := range Data(obj) {
			if strings.Contains(value, sopsMarker) {
				return true
			}
		}
	}
	return false
}

func hasSOPSMetadata(obj *unstructured.Unstructured) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(obj.Object, "sops", "mac")
	return found
}

// needsOutsideKey is true for an object that no age key opens. Whether a key
// service will let the controller in cannot be told from here.
func needsOutsideKey(obj *unstructured.Unstructured) bool {
	sops, encrypted := obj.Object["sops"].(map[string]any)
	age, _ := sops["age"].([]any)
	return encrypted && len(age) == 0 && sops["key_groups"] == nil && !DecryptionDisabled(obj)
}

// DecryptionDisabled reports whether an object tells kustomize-controller to apply it as it is, still encrypted.
func DecryptionDisabled(obj *unstructured.Unstructured) bool {
	return strings.EqualFold(obj.GetAnnotations()["kustomize.toolkit.fluxcd.io/decrypt"], "disabled")
}

// Data returns the entries of a Secret or ConfigMap as the cluster would serve them.
func Data(obj *unstructured.Unstructured) map[string]string {
	entries := map[string]string{}
	for _, field := range []string{"data", "stringData"} {
		values, _ := obj.Object[field].(map[string]any)
		for key, value := range values {
			text, _ := value.(string)
			if field == "data" && obj.GetKind() == kindSecret {
				if plain, err := base64.StdEncoding.DecodeString(text); err == nil {
					text = string(plain)
				}
			}
			entries[key] = text
		}
	}
	return entries
}
