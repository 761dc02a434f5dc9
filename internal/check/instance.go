package check

import (
	"bytes"
	"cmp"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// instancesIn finds the FluxInstances in a file: plain ones, those in the values of a HelmRelease, and a file of
// values. One without a path is only a base or a patch, and one with a placeholder in its path is a template.
func instancesIn(file string, content []byte) (roots []Root) {
	if _, err := flux.CheckYAML(file, content); err != nil {
		return nil
	}
	decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(content))
	for {
		var document unstructured.Unstructured
		if decoder.Decode(&document.Object) != nil {
			return roots
		}
		instance := instanceIn(&document)
		if instance != nil && instance.Spec.Sync.Path != "" && !strings.ContainsAny(instance.Spec.Sync.Path, "{<") {
			roots = append(roots, rootOf(instance, file)...)
		}
	}
}

// instanceIn returns nil if a document is no FluxInstance, or cannot be read as one.
func instanceIn(document *unstructured.Unstructured) *operator.Instance {
	var values map[string]any
	switch {
	case operator.IsInstance(document):
		values = map[string]any{"instance": document.Object["spec"]}
	case document.GetKind() == "HelmRelease":
		values, _, _ = unstructured.NestedMap(document.Object, "spec", "values")
	case document.GetKind() == "":
		values = document.Object
	}
	namespace := cmp.Or(scan.Object{Unstructured: document}.Field("spec.targetNamespace"), document.GetNamespace())
	instance, _ := operator.FromValues(values, cmp.Or(namespace, defaultNamespace))
	return instance
}

// fixedMinor matches a version, or a range that stays within one minor version.
var fixedMinor = regexp.MustCompile(`^[v~]?\d+\.\d+`)

// rootOf returns nothing for an instance whose patches leave no valid root.
func rootOf(instance *operator.Instance, file string) []Root {
	source, ks, err := instance.SyncObjects()
	if err != nil {
		return nil
	}
	root := Root{Kustomization: ks, Source: source, File: file, Operator: true}
	if fixedMinor.MatchString(instance.Spec.Distribution.Version) {
		root.Flux = instance.LikelyVersion()
	}
	for _, controller := range instance.Controllers() {
		root.outside = append(root.outside, scan.Object{Unstructured: controller})
	}
	return []Root{root}
}
