package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Marshal writes a config file that Load reads back. Each option that is set
// comes with its help; the main ones that are not come commented out.
func (c *Config) Marshal() ([]byte, error) {
	examples := []string{"repo: owner/name", "path: clusters/name", "profile: auto", "auth: deploy-key"}
	text := []byte("# yaml-language-server: $schema=" + SchemaFile + "\n# Apply with: fluxstrap install -f FILE\n")
	for _, k := range keysOf(reflect.TypeFor[Config]()) {
		help := k.help
		if k.choices != nil && k.Type.Kind() == reflect.String {
			help += "; one of " + strings.Join(k.choices, ", ")
		}
		example := slices.IndexFunc(examples, func(e string) bool { return strings.HasPrefix(e, k.name+":") })
		switch field := reflect.ValueOf(*c).FieldByIndex(k.Index); {
		case !field.IsZero():
			entry, err := marshalEntry(k.name, field.Interface())
			if err != nil {
				return nil, fmt.Errorf("writing %s: %w", k.name, err)
			}
			text = fmt.Appendf(text, "\n# %s\n%s", help, entry)
		case example >= 0:
			text = fmt.Appendf(text, "\n# %s\n# %s\n", help, examples[example])
		}
	}
	return text, nil
}

// Setting is one option with its value, as a config file would have it.
type Setting struct{ Key, Value string }

func (s Setting) String() string { return s.Key + ": " + s.Value }

// Lacks lists the options that another config sets, and this one does not.
func (c *Config) Lacks(other *Config) (settings []Setting) {
	for _, o := range Options() {
		theirs := reflect.Indirect(o.field(other))
		if o.Key == "" || !o.field(c).IsZero() || o.field(other).IsZero() {
			continue
		}
		value := fmt.Sprint(theirs)
		if list, isList := theirs.Interface().([]string); isList {
			value = "[" + strings.Join(list, ", ") + "]"
		}
		settings = append(settings, Setting{o.Key, value})
	}
	return settings
}

func marshalEntry(name string, value any) ([]byte, error) {
	var node yaml.Node
	if err := node.Encode(value); err != nil {
		return nil, err
	}
	quoteSpaced(&node)
	return yaml.Marshal(&yaml.Node{
		Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: name}, &node},
	})
}

// quoteSpaced quotes text that is written as `|+`, which would take in the blank line before the next option.
func quoteSpaced(node *yaml.Node) {
	if node.Value == "\n" || strings.HasSuffix(node.Value, "\n\n") {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteSpaced(child)
	}
}
