package scan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// Problem is one reason for which the API server rejects an object.
type Problem struct {
	// Field is a path such as spec.ports[0].name; empty if it is not known.
	Field string
	Text  string
}

// Schema is one version of a CRD, ready to judge many objects. A nil Schema accepts everything.
type Schema struct {
	structural   *schema.Structural
	openAPI      *spec.Schema
	keepsUnknown bool
}

// NewSchema returns nil if crd has no schema for the version. Whether that version is served is another question.
func NewSchema(crd *apiextensionsv1.CustomResourceDefinition, version string) (*Schema, error) {
	for _, v := range crd.Spec.Versions {
		if v.Name != version || v.Schema == nil || v.Schema.OpenAPIV3Schema == nil {
			continue
		}
		var props apiextensions.JSONSchemaProps
		err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(
			v.Schema.OpenAPIV3Schema, &props, nil)
		if err != nil {
			return nil, fmt.Errorf("read the schema of %s: %w", crd.Name, err)
		}
		s, err := schema.NewStructural(&props)
		if err != nil {
			return nil, fmt.Errorf("read the schema of %s: %w", crd.Name, err)
		}
		return &Schema{s, s.ToKubeOpenAPI(), crd.Spec.PreserveUnknownFields}, nil
	}
	return nil, nil
}

// Problems reports what the API server would reject in obj under server-side apply: unknown fields, and
// apart from those, wrong types, missing required fields, and values outside an enum or a pattern.
// It runs no CEL rule, and quotes no value.
func (s *Schema) Problems(obj *unstructured.Unstructured) (unknown, invalid []Problem) {
	if s == nil {
		return nil, nil
	}
	content := obj.DeepCopy().Object
	delete(content, "status") // Flux does not apply it
	if !s.keepsUnknown {
		options := schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}
		for _, field := range pruning.PruneWithOptions(content, s.structural, true, options) {
			unknown = append(unknown, Problem{field, "unknown field " + field})
		}
	}
	applyDefaults(content, s.structural)
	for _, err := range validate.NewSchemaValidator(s.openAPI, nil, "", strfmt.Default).Validate(content).Errors {
		if v, ok := errors.AsType[*openapierrors.Validation](err); ok && isCertain(v) {
			text := strings.TrimPrefix(strings.Replace(v.Error(), " in body ", " ", 1), ".")
			invalid = append(invalid, Problem{strings.TrimPrefix(v.Name, "."), text})
		}
	}
	slices.SortFunc(invalid, func(a, b Problem) int { return strings.Compare(a.Text, b.Text) })
	return unknown, slices.Compact(invalid)
}

// Validate returns the Problems of one object as an error.
func Validate(obj *unstructured.Unstructured, crd *apiextensionsv1.CustomResourceDefinition) error {
	s, err := NewSchema(crd, obj.GroupVersionKind().Version)
	var texts []string
	for _, problem := range slices.Concat(s.Problems(obj)) {
		texts = append(texts, problem.Text)
	}
	if texts == nil {
		return err
	}
	return errors.New(strings.Join(texts, "; "))
}

func isCertain(v *openapierrors.Validation) bool {
	switch v.Code() {
	case openapierrors.RequiredFailCode, openapierrors.EnumFailCode, openapierrors.PatternFailCode:
		return true
	case openapierrors.InvalidTypeCode:
		// A string's format fails with this code too, and then holds the string
		// in place of a type's name. Which formats count varies by server version.
		found, _ := v.Value.(string)
		return slices.Contains([]string{"", "string", "integer", "number", "boolean", "array", "object", "null", "int64", "float64"}, found)
	}
	return false
}

// applyDefaults drops the nulls that the schema does not allow, and fills in its
// defaults. The API server's package for this brings CEL with it.
func applyDefaults(value any, s *schema.Structural) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			applyDefaults(item, s.Items)
		}
	case map[string]any:
		for key, property := range s.Properties {
			if item, set := value[key]; property.Default.Object != nil && (!set || item == nil && !property.Nullable) {
				value[key] = runtime.DeepCopyJSONValue(property.Default.Object)
			}
		}
		for key, item := range value {
			field := fieldSchema(s, key)
			if item == nil && field != nil && !field.Nullable {
				delete(value, key)
			}
			applyDefaults(item, field)
		}
	}
}

func fieldSchema(s *schema.Structural, key string) *schema.Structural {
	if property, ok := s.Properties[key]; ok {
		return &property
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Structural
	}
	return nil
}
