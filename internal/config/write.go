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
	text := []byte("# Run with: fluxstrap install -f FILE\n# An option that is left out keeps what is installed.\n")
	for _, o := range Options() {
		help := o.Help
		if o.Choices != nil && o.Type.Kind() == reflect.String {
			help += "; " + oneOf(o)
		}
		example := slices.IndexFunc(examples, func(e string) bool { return strings.HasPrefix(e, o.Key+":") })
		switch field := o.field(c); {
		case o.Key == "":
		case !field.IsZero():
			var value yaml.Node
			if err := value.Encode(field.Interface()); err != nil {
				return nil, fmt.Errorf("writing %s: %w", o.Key, err)
			}
			entry, err := yaml.Marshal(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: o.Key}, &value}})
			if err != nil {
				return nil, fmt.Errorf("writing %s: %w", o.Key, err)
			}
			text = fmt.Appendf(text, "\n# %s\n%s", help, entry)
		case example >= 0:
			text = fmt.Appendf(text, "\n# %s\n# %s\n", help, examples[example])
		}
	}
	return text, nil
}
