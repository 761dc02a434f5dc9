package config

import (
	"encoding/json"
	"reflect"
	"time"
)

// SchemaFile is the name under which init saves the JSON Schema, beside the config.
const SchemaFile = "fluxstrap.schema.json"

// schema is the part of JSON Schema that Config needs.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Names       *schema            `json:"propertyNames,omitempty"`
	Values      *schema            `json:"additionalProperties,omitempty"`
	Not         *struct{}          `json:"not,omitempty"`
}

// Schema returns the JSON Schema of a config file, for editors.
func Schema() ([]byte, error) {
	root := schemaOf(reflect.TypeFor[Config](), nil)
	root.Dialect, root.Description = "http://json-schema.org/draft-07/schema#", "Configuration of fluxstrap"
	member := schemaOf(reflect.TypeFor[Member](), nil)
	for name := range root.Properties {
		member.Properties[name] = &schema{Ref: "#/properties/" + name}
	}
	root.Properties[clustersKey] = &schema{Description: clustersHelp, Type: []string{"array"}, Items: member}
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

func schemaOf(t reflect.Type, choices []string) *schema {
	is := func(types ...string) *schema { return &schema{Type: types} }
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), choices)
	case reflect.Bool:
		return is("boolean")
	case reflect.Int:
		return is("integer")
	case reflect.TypeFor[time.Duration]().Kind():
		return &schema{Type: []string{"string"}, Pattern: `^([0-9.]+(ms|s|m|h))+$`}
	case reflect.Slice:
		return &schema{Type: []string{"array"}, Items: schemaOf(t.Elem(), choices)}
	case reflect.Map:
		s := is("object")
		if s.Values = schemaOf(t.Elem(), nil); choices != nil {
			s.Names = &schema{Enum: choices}
		}
		return s
	case reflect.Struct:
		s := is("object")
		s.Properties, s.Values = map[string]*schema{}, &schema{Not: &struct{}{}}
		for _, k := range keysOf(t) {
			s.Properties[k.name] = schemaOf(k.Type, k.choices)
			if s.Properties[k.name].Description = k.help; k.required {
				s.Required = append(s.Required, k.name)
			}
		}
		return s
	}
	if choices != nil {
		return &schema{Enum: choices}
	}
	return is("string", "number", "boolean") // all are read as text: `cpu: 2`, `branch: 1.10`
}
