package render

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
)

// notInYAML matches what JSON leaves as it is, and YAML rejects or takes for a line break.
var notInYAML = regexp.MustCompile(`[\x7f-\x9f\x{feff}\x{fffe}\x{ffff}]`)

// manifest fills a YAML template. Each value goes in as JSON, so text stays text; the result is plain block YAML.
func manifest(template string, values ...any) string {
	quoted := make([]any, len(values))
	for i, value := range values {
		text, _ := json.Marshal(value) // they are all text, numbers, and lists and structs of those
		quoted[i] = notInYAML.ReplaceAllStringFunc(string(text), func(r string) string { return fmt.Sprintf(`\u%04x`, []rune(r)[0]) })
	}
	var parsed any
	if err := yamlv2.Unmarshal(fmt.Appendf(nil, strings.ReplaceAll(template, "\t", " "), quoted...), &parsed); err != nil {
		panic(fmt.Sprintf("template %q: %v", template, err)) // no value can cause this
	}
	text, _ := yamlv2.Marshal(parsed)
	return string(text)
}
