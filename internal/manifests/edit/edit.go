// Package edit sets one field in a YAML file of the user's, and keeps every other byte.
package edit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Field is one change to a document.
type Field struct {
	// Path has the keys from the top of the document. Those that are missing are added.
	Path []string
	// Value is YAML.
	Value string
	// Append says that Value is a list, whose items are added to those of the field.
	Append bool
}

// ErrLayout marks a document in which the field cannot be set without a change to something else.
var ErrLayout = errors.New("it cannot be edited safely, because of an anchor, a merge or a value of another type")

// ErrEncrypted marks a document whose checksum would no longer match.
var ErrEncrypted = errors.New("it is encrypted with SOPS")

// Apply changes the document whose first key is on a line. The caller has checked the file with flux.CheckYAML.
func (f Field) Apply(content []byte, line int) ([]byte, error) {
	body := bytes.TrimPrefix(content, []byte("\ufeff"))
	documents, err := parse(body)
	var value yaml.Node
	if err := cmp.Or(err, yaml.Unmarshal([]byte(f.Value), &value)); err != nil {
		return nil, err
	}
	at := slices.IndexFunc(documents, func(d *yaml.Node) bool { return d.Line == line })
	if at < 0 {
		return nil, fmt.Errorf("no document starts at line %d", line)
	}
	if _, metadata := entry(documents[at], "sops"); metadata != nil {
		return nil, ErrEncrypted
	}
	t := text{lines: slices.Collect(strings.Lines(string(body))), newline: "\n"}
	if bytes.Contains(body, []byte("\r\n")) {
		t.newline = "\r\n"
	}
	t.set(documents[at], f, value.Content[0])
	edited := []byte(strings.Join(t.lines, ""))
	if !f.isOnlyDifference(documents, at, edited) {
		return nil, ErrLayout
	}
	return slices.Concat(content[:len(content)-len(body)], edited), nil
}

// isOnlyDifference reads the edited text, and compares it with the same change to the parsed values.
func (f Field) isOnlyDifference(documents []*yaml.Node, at int, edited []byte) bool {
	after, err := parse(edited)
	if err != nil || len(after) != len(documents) {
		return false
	}
	var want, got map[string]any
	var value any
	if errors.Join(documents[at].Decode(&want), after[at].Decode(&got), yaml.Unmarshal([]byte(f.Value), &value)) != nil {
		return false
	}
	parent := want
	for _, key := range f.Path[:len(f.Path)-1] {
		fields, isMap := parent[key].(map[string]any)
		if !isMap && parent[key] != nil {
			return false
		}
		if fields == nil {
			fields = map[string]any{}
		}
		parent[key], parent = fields, fields
	}
	last := f.Path[len(f.Path)-1]
	if items, isList := parent[last].([]any); isList && f.Append {
		added, _ := value.([]any)
		value = slices.Concat(items, added)
	}
	parent[last] = value
	return reflect.DeepEqual(want, got)
}

func parse(content []byte) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document.Content...)
	}
}

// entry returns a key of a mapping and its value, or nil twice.
func entry(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i], mapping.Content[i+1]
		}
	}
	return nil, nil
}
