package secret

import (
	"fmt"
	"path"
	"slices"
	"strconv"

	"sigs.k8s.io/yaml"
)

// ValuesOf returns a Secret's values. Of one that is a YAML mapping, it also returns the texts and numbers.
// It leaves out the keys of a YAML or JSON file, which are ordinary words.
func ValuesOf(data map[string]string) (values []Value) {
	for name, content := range data {
		var mapping map[string]any
		isMapping := yaml.Unmarshal([]byte(content), &mapping) == nil && len(mapping) > 0
		if isMapping {
			values = append(values, scalarsIn(mapping)...)
		}
		if !isMapping || !slices.Contains([]string{".yaml", ".yml", ".json", ".dockerconfigjson"}, path.Ext(name)) {
			values = append(values, Value(content))
		}
	}
	return values
}

// AsYAMLReads returns what is left of a value in a manifest without quotes, where " #" starts a comment.
func AsYAMLReads(value Value) []Value {
	var parsed any
	_ = yaml.Unmarshal([]byte(value), &parsed) // then it is nil, and no manifest has it
	return scalarsIn(parsed)
}

func scalarsIn(value any) (values []Value) {
	switch value := value.(type) {
	case string:
		return []Value{Value(value)}
	case float64: // a template prints a large number with an exponent
		return []Value{Value(strconv.FormatFloat(value, 'f', -1, 64)), Value(fmt.Sprint(value))}
	case []any:
		for _, item := range value {
			values = append(values, scalarsIn(item)...)
		}
	case map[string]any:
		for _, item := range value {
			values = append(values, scalarsIn(item)...)
		}
	}
	return values
}
