package secret

import (
	"fmt"
	"strconv"

	"sigs.k8s.io/yaml"
)

// ValuesOf returns a Secret's values. For one that is a YAML mapping, it returns the texts and numbers in that.
func ValuesOf(data map[string]string) (values []Value) {
	var collect func(any)
	collect = func(value any) {
		switch value := value.(type) {
		case string:
			values = append(values, Value(value))
		case float64: // a template prints a large number with an exponent
			values = append(values, Value(strconv.FormatFloat(value, 'f', -1, 64)), Value(fmt.Sprint(value)))
		case []any:
			for _, item := range value {
				collect(item)
			}
		case map[string]any:
			for _, item := range value {
				collect(item)
			}
		}
	}
	for name, content := range data {
		var mapping map[string]any
		if yaml.Unmarshal([]byte(content), &mapping) == nil && len(mapping) > 0 {
			collect(mapping)
		} else if name != "username" {
			collect(content)
		}
	}
	return values
}
