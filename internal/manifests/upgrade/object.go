package upgrade

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// ConvertFields returns an object without the fields that newer APIs lack, by the same rules as for a file.
// It keeps the API version. If there is nothing to convert, it returns the object itself.
func ConvertFields(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	content, err := yaml.Marshal(map[string]any{
		"apiVersion": object.GetAPIVersion(), "kind": object.GetKind(), "spec": object.Object["spec"],
	})
	if err != nil {
		return nil, err
	}
	f, err := Parse(content)
	if err != nil {
		return nil, err
	}
	result := f.convertFields()
	switch {
	case len(result.Refused) > 0:
		return nil, errors.New(result.Refused[0].Text)
	case len(result.Converted) == 0:
		return object, nil
	}
	var fields map[string]any
	if err := utilyaml.Unmarshal(result.Content, &fields); err != nil {
		return nil, err
	}
	converted := object.DeepCopy()
	converted.Object["spec"] = fields["spec"]
	return converted, nil
}

// Lost lists the fields of an object's spec that the API server would drop when it stores the object for this release.
func (a APIs) Lost(object *unstructured.Unstructured) (fields []string) {
	kind := a.Stored(object.GroupVersionKind().GroupKind())
	if kind.Version == "" {
		return nil
	}
	for _, v := range a[kind.GroupKind()].Spec.Versions {
		if v.Name == kind.Version && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
			spec := v.Schema.OpenAPIV3Schema.Properties["spec"]
			fields = unknownFields("spec", object.Object["spec"], &spec)
		}
	}
	slices.Sort(fields)
	return fields
}

// unknownFields walks the CRD's own type. Converting each schema for the API server's pruning code costs far more.
func unknownFields(path string, value any, schema *apiextensionsv1.JSONSchemaProps) (fields []string) {
	if schema == nil || schema.XPreserveUnknownFields != nil && *schema.XPreserveUnknownFields {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if schema.Items != nil {
				fields = append(fields, unknownFields(fmt.Sprintf("%s[%d]", path, i), item, schema.Items.Schema)...)
			}
		}
	case map[string]any:
		for name, item := range value {
			property, known := schema.Properties[name]
			switch {
			case known:
				fields = append(fields, unknownFields(path+"."+name, item, &property)...)
			case schema.AdditionalProperties == nil && item != nil:
				fields = append(fields, path+"."+name)
			}
		}
	}
	return fields
}

// Ignores lists the fields of an object that had an effect in older APIs, and that this release drops.
func (a APIs) Ignores(object *unstructured.Unstructured) []string {
	return slices.DeleteFunc(a.Lost(object), func(path string) bool {
		return !slices.ContainsFunc(removedFields(), func(field removedField) bool {
			return field.list != "" && strings.HasSuffix(path, "."+field.name)
		})
	})
}

// SameMeaning reports whether two objects differ only as a rewrite makes them differ: in API versions, and in
// converted fields.
func SameMeaning(before, after *unstructured.Unstructured) bool {
	before, beforeErr := ConvertFields(before)
	after, afterErr := ConvertFields(after)
	if beforeErr != nil || afterErr != nil {
		return true // the rewrite has refused that field already
	}
	return reflect.DeepEqual(meaning("", before.Object), meaning("", after.Object))
}

// meaning returns a value without API versions, and with its inline patches parsed.
func meaning(key string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := map[string]any{}
		for name, item := range value {
			fields[name] = meaning(name, item)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = meaning(key, item)
		}
		return items
	case string:
		var patch any
		switch {
		case key == "apiVersion":
			return path.Dir(value)
		case key == "version" && apiVersionPattern.MatchString(value):
			return ""
		case key == "patch" && yaml.Unmarshal([]byte(value), &patch) == nil:
			return meaning("", patch)
		}
	}
	return value
}
