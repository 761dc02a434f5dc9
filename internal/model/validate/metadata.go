package validate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// commonProblems applies the rules of the API server that hold for every kind.
func (val *Validator) commonProblems(o scan.Object) (problems []scan.Problem) {
	reject := func(field, text string) {
		problems = append(problems, scan.Problem{Field: field, Text: field + " " + text})
	}
	if len(val.nameRule(o)(o.GetName())) > 0 {
		reject("metadata.name", "is not a valid name for a "+o.GetKind()+variableHint(o.GetName()))
	}
	if val.definitions.IsNamespaced(o) {
		switch namespace := o.GetNamespace(); {
		case namespace == "":
			reject("metadata.namespace", "is missing, and its Kustomization sets no targetNamespace")
		case len(validation.IsDNS1123Label(namespace)) > 0:
			reject("metadata.namespace", "is not a valid name for a Namespace"+variableHint(namespace))
		}
	}
	// If a value is not a string, Flux loses all labels when it adds its own, and GetLabels returns none too.
	labels := o.GetLabels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(labels[key])) > 0 {
			reject("metadata.labels."+key, "is not a valid label"+variableHint(key+labels[key]))
		}
	}
	annotations := o.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			reject("metadata.annotations."+key, "is not a valid key for an annotation"+variableHint(key))
		}
	}
	if apivalidation.ValidateAnnotationsSize(annotations) != nil {
		reject("metadata.annotations", "are larger than the limit of 256 KiB")
	}
	if o.GetUID() != "" { // kubectl get writes it, and the API server does not create an object that has one
		reject("metadata.uid", "belongs to one live object, and must not be in a manifest")
	}
	if err := cmp.Or(dataSize(o.Unstructured), requestSize(o.Unstructured)); err != nil {
		problems = append(problems, scan.Problem{Field: "data", Text: err.Error()})
	}
	return problems
}

func variableHint(text string) string {
	if strings.Contains(text, "${") {
		return ": its Kustomization substitutes no variables"
	}
	return ""
}

// nameRule returns the rule for an object's name. Where versions of Kubernetes differ, it allows the most.
func (val *Validator) nameRule(o scan.Object) func(string) []string {
	kind := o.GroupVersionKind()
	switch kind.GroupKind().String() {
	case "Namespace", "Service", "StatefulSet.apps":
		return validation.IsDNS1123Label
	case "Event", "IPAddress.networking.k8s.io":
		return content.IsPathSegmentName
	}
	switch kind.Group {
	case "", "apps", "batch", "autoscaling", "networking.k8s.io", "scheduling.k8s.io", "admissionregistration.k8s.io":
		return validation.IsDNS1123Subdomain
	}
	if val.kinds[kind] != nil || kind.Kind == "StorageClass" || needsCRD(kind.Group) && o.GetName() != "" {
		return validation.IsDNS1123Subdomain
	}
	return content.IsPathSegmentName
}

// needsCRD is false for the groups of Kubernetes and of OpenShift, whose API servers have rules of their own.
func needsCRD(group string) bool {
	return !scan.IsBuiltIn(group) && strings.Contains(group, ".") && !strings.HasSuffix(group, ".openshift.io")
}

func dataSize(o *unstructured.Unstructured) error {
	if o.GetAPIVersion() != "v1" || o.GetKind() != "Secret" && o.GetKind() != "ConfigMap" {
		return nil
	}
	size := 0
	for _, value := range scan.Data(o) {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		return fmt.Errorf("its data has %d bytes, and the limit is 1 MiB", size)
	}
	return nil
}

// requestSize applies the API server's limit for a request. A dry run cannot: its "too large" may come from a proxy
// that Flux does not go through.
func requestSize(o *unstructured.Unstructured) error {
	const maxRequest = 3 << 20
	if textSize(o.Object) < maxRequest/8 { // even if JSON escapes every byte
		return nil
	}
	body, err := kube.AsFluxApplies(o).MarshalJSON()
	if err == nil && len(body) > maxRequest {
		return fmt.Errorf("it has %d bytes, and the limit for a request is 3 MiB", len(body))
	}
	return nil
}

func textSize(value any) (size int) {
	switch value := value.(type) {
	case string:
		return len(value)
	case []any:
		for _, item := range value {
			size += textSize(item)
		}
	case map[string]any:
		for key, item := range value {
			size += len(key) + textSize(item)
		}
	}
	return size + 3
}
