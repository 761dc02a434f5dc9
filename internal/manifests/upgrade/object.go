package upgrade

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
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

var comments = regexp.MustCompile(`#.*`)

// IsConversion reports whether two versions of a file differ only as a rewrite makes them differ.
func IsConversion(before, after []byte) bool {
	meaningOf := func(content []byte) (documents []any) {
		_, limitErr := flux.CheckYAML("", content)
		f, err := Parse(content)
		if limitErr != nil || err != nil {
			return nil
		}
		if f, err = Parse(f.convertFields().Content); err != nil {
			return nil
		}
		for _, node := range f.documents {
			var document any
			_ = node.Decode(&document) // CheckYAML has decoded it
			documents = append(documents, meaning("", document))
		}
		return documents
	}
	isNew := func(comment []byte) bool { return !bytes.Contains(before, bytes.TrimSpace(comment)) }
	was := meaningOf(before)
	return was != nil && !slices.ContainsFunc(comments.FindAll(after, -1), isNew) &&
		reflect.DeepEqual(was, meaningOf(after))
}

// IsDefault reports whether a field that Lost lists has the value that this release's API server gives it.
func (a APIs) IsDefault(object *unstructured.Unstructured, field string) bool {
	crd := a[object.GroupVersionKind().GroupKind()]
	if crd == nil {
		return false
	}
	validation, _ := apihelpers.GetSchemaForVersion(crd, StorageVersion(crd))
	if validation == nil {
		return false
	}
	props, value := *validation.OpenAPIV3Schema, any(object.Object)
	for _, name := range strings.FieldsFunc(field, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		if index, err := strconv.Atoi(name); err == nil && props.Items != nil {
			items, _ := value.([]any)
			props, value = *props.Items.Schema, items[index]
		} else {
			fields, _ := value.(map[string]any)
			props, value = props.Properties[name], fields[name]
		}
	}
	written, _ := json.Marshal(value) // it was read from JSON
	return props.Default != nil && bytes.Equal(props.Default.Raw, written)
}

// meaning returns a value without the versions of Flux's APIs, and with its inline patches parsed.
func meaning(key string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := map[string]any{}
		for name, item := range value {
			fields[name] = meaning(name, item)
		}
		// The target of a patch may have no group.
		version, _ := value["version"].(string)
		group, _ := value["group"].(string)
		if apiVersionPattern.MatchString(version) && (group == "" || strings.Contains(group, "fluxcd")) {
			fields["version"] = ""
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
		case key == "apiVersion" && strings.HasSuffix(path.Dir(value), ".toolkit.fluxcd.io"):
			return path.Dir(value)
		case key == "patch" && yaml.Unmarshal([]byte(value), &patch) == nil:
			return meaning("", patch)
		}
	}
	return value
}
