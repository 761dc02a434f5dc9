package kube

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Settings has each value of an object under its path. An item of a list is known by its name, or else by its content,
// so that the order of a list does not count.
type Settings map[string]string

// SettingsOf flattens the fields of an object. It leaves out those that are empty.
func SettingsOf(fields map[string]any) Settings {
	s := Settings{}
	s.add("", fields)
	return s
}

func (s Settings) add(path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for name, field := range value {
			s.add(strings.TrimPrefix(path+"."+name, "."), field)
		}
	case []any:
		for _, item := range value {
			fields, _ := item.(map[string]any)
			if name, named := fields["name"].(string); named {
				s.add(path+"["+name+"]", item)
				continue
			}
			text, _ := json.Marshal(item) // it was parsed from YAML
			s[path+"["+strings.Trim(string(text), `"`)+"]"] = ""
		}
	default:
		s[path] = fmt.Sprint(value)
	}
}

// Has reports whether a path has a value.
func (s Settings) Has(path, value string) bool {
	own, found := s[path]
	return found && own == value
}
