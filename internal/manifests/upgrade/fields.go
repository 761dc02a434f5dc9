package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A removedField is a field of a beta API that the stable API lacks.
type removedField struct {
	kind string
	// parent is the path of the mapping that contains the field. A star stands for each item of a list.
	parent, name string
	// list is the field beside it that takes its values: a list, or for eventMetadata a mapping.
	// It is empty for a field that had no effect.
	// Every beta API that has the removed field has that list too, so an object can be converted before its CRD.
	list  string
	items func(parent, value *yaml.Node) ([]*yaml.Node, error)
	// last says that its values were applied after those of the list.
	last bool
}

// removedFields is every difference in spec between the beta APIs of Flux 0.41 to 2.9 and the APIs of Flux 2.10,
// except the proxy of a Provider, which has to move into a Secret.
func removedFields() []removedField {
	const postRenderer = "spec.postRenderers.*.kustomize"
	return []removedField{
		{kind: "Kustomization", parent: "spec", name: "validation"},
		{kind: "GitRepository", parent: "spec", name: "gitImplementation"},
		{kind: "GitRepository", parent: "spec", name: "accessFrom"},
		{kind: "Bucket", parent: "spec", name: "accessFrom"},
		{kind: "HelmChart", parent: "spec", name: "accessFrom"},
		{kind: "Provider", parent: "spec", name: "interval"},
		{"Alert", "spec", "summary", eventMetadata, summary, true},
		{"HelmChart", "spec", "valuesFile", "valuesFiles", valuesFile, false},
		{"HelmRelease", "spec.chart.spec", "valuesFile", "valuesFiles", valuesFile, false},
		{"Kustomization", "spec", "patchesStrategicMerge", "patches", mergePatches, false},
		{"Kustomization", "spec", "patchesJson6902", "patches", jsonPatches, true},
		{"HelmRelease", postRenderer, "patchesStrategicMerge", "patches", mergePatches, false},
		{"HelmRelease", postRenderer, "patchesJson6902", "patches", jsonPatches, true},
	}
}

const eventMetadata = "eventMetadata"

func summary(parent, value *yaml.Node) ([]*yaml.Node, error) {
	_, metadata := entry(parent, eventMetadata)
	if key, _ := entry(metadata, "summary"); key != nil {
		return nil, errors.New("eventMetadata has a summary too")
	}
	return []*yaml.Node{scalar("summary"), cmp.Or(value.Alias, value)}, nil
}

func valuesFile(_, value *yaml.Node) ([]*yaml.Node, error) {
	value = cmp.Or(value.Alias, value)
	if value.Value == "" || value.Tag == "!!null" {
		return nil, nil
	}
	return []*yaml.Node{value}, nil
}

func mergePatches(_, value *yaml.Node) (items []*yaml.Node, err error) {
	for _, patch := range cmp.Or(value.Alias, value).Content {
		literal, err := asText(patch)
		if err != nil {
			return nil, err
		}
		items = append(items, &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar("patch"), literal}})
	}
	return items, nil
}

func jsonPatches(parent, value *yaml.Node) (items []*yaml.Node, err error) {
	for _, item := range cmp.Or(value.Alias, value).Content {
		_, operations := entry(item, "patch")
		_, target := entry(item, "target")
		switch {
		case operations == nil:
			return nil, errors.New("an item has no patch")
		case text(parent, "targetNamespace") != "" && text(target, "namespace") != "":
			return nil, errors.New("its target is matched after targetNamespace is set, and one in patches before")
		}
		literal, err := asText(operations)
		if err != nil {
			return nil, err
		}
		converted := *item
		converted.Content = slices.Clone(item.Content)
		converted.Content[slices.Index(item.Content, operations)] = literal
		items = append(items, &converted)
	}
	return items, nil
}

func scalar(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: value} }

// asText returns a node as a string of YAML.
func asText(node *yaml.Node) (*yaml.Node, error) {
	encoded, err := encode(node)
	if err != nil {
		return nil, err
	}
	if _, err := Parse([]byte(encoded)); err != nil {
		return nil, errors.New("it uses a YAML alias, which does not work inside a string")
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.LiteralStyle, Value: encoded}, nil
}

func encode(node *yaml.Node) (string, error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(node), encoder.Close())
	return out.String(), err
}

// mappingsAt returns the nodes at a dotted path.
func mappingsAt(node *yaml.Node, path string) (found []*yaml.Node) {
	name, rest, _ := strings.Cut(path, ".")
	switch {
	case node == nil:
		return nil
	case path == "":
		return []*yaml.Node{node}
	case name == "*":
		for _, item := range node.Content {
			found = append(found, mappingsAt(item, rest)...)
		}
		return found
	}
	_, value := entry(node, name)
	return mappingsAt(value, rest)
}

// convertFields converts one field at a time, and reads the text again after each: two may fill the same list.
func (f *File) convertFields() Result {
	var result Result
	var possible []bool
	for _, use := range f.removedFieldsInUse() {
		_, err := f.convert(use)
		possible = append(possible, err == nil)
		path := strings.ReplaceAll(use.parent, ".*", "[]") + "." + use.name
		switch {
		case err != nil:
			result.Refused = append(result.Refused,
				Note{use.key.Line, fmt.Sprintf("%s is removed, and cannot be converted: %v", path, err)})
		case use.list == "":
			result.Converted = append(result.Converted, Note{use.key.Line, "removed " + path + ", which has no effect"})
		default:
			result.Converted = append(result.Converted, Note{use.key.Line, "moved " + path + " to " + use.list})
		}
	}
	for i, ok := range slices.Backward(possible) {
		if !ok {
			continue
		}
		next, err := f.convert(f.removedFieldsInUse()[i])
		if err != nil {
			result.Refused = append(result.Refused, Note{1, "its removed fields cannot be converted: " + err.Error()})
			break
		}
		f = next
	}
	result.Content = f.apply(nil)
	return result
}

// A fieldUse is a removed field in a document.
type fieldUse struct {
	removedField
	document, mapping, key, value *yaml.Node
}

func (f *File) removedFieldsInUse() (uses []fieldUse) {
	for _, document := range f.documents {
		kind := schema.FromAPIVersionAndKind(text(document, "apiVersion"), text(document, "kind"))
		for _, field := range removedFields() {
			if field.kind != kind.Kind || !strings.HasSuffix(kind.Group, ".toolkit.fluxcd.io") || f.target.keeps(kind, field) {
				continue
			}
			for _, mapping := range mappingsAt(document, field.parent) {
				if key, value := entry(mapping, field.name); key != nil {
					uses = append(uses, fieldUse{field, document, mapping, key, value})
				}
			}
		}
	}
	return uses
}

// keeps reports whether an Alert or a Provider still has a field, which only their v1 lacks.
func (a APIs) keeps(kind schema.GroupVersionKind, field removedField) bool {
	return (field.kind == "Alert" || field.kind == "Provider") && a != nil && a.Stored(kind.GroupKind()).Version != "v1"
}

// convert returns the file without the field, and with its values in the list that replaces it.
func (f *File) convert(use fieldUse) (*File, error) {
	switch {
	case isEncrypted(use.document):
		return nil, errors.New("the document is encrypted")
	case use.mapping.Style&yaml.FlowStyle != 0 || use.key.Line > len(f.lines):
		return nil, errors.New("it is written in YAML's flow style")
	}
	edits := []edit{{first: use.key.Line - 1, end: f.endOf(use.key)}}
	var items []*yaml.Node
	var err error
	if use.list != "" {
		items, err = use.items(use.mapping, use.value)
	}
	if len(items) > 0 {
		var added edit
		added, err = f.addTo(use, items)
		edits = append(edits, added)
	} else if len(use.mapping.Content) == 2 { // a key with nothing below it would be null, which deletes in a patch
		edits[0].lines = []string{strings.Repeat(" ", use.key.Column-1) + "{}" + f.newline()}
	}
	if err != nil {
		return nil, err
	}
	return f.with(f.apply(edits))
}

// addTo adds items to the list that replaces a field. Only a list in flow style is written again.
func (f *File) addTo(use fieldUse, items []*yaml.Node) (edit, error) {
	key, list := entry(use.mapping, use.list)
	e, column := edit{first: use.key.Line - 1, end: use.key.Line - 1}, use.key.Column
	kind := yaml.SequenceNode
	if use.list == eventMetadata {
		kind = yaml.MappingNode
	}
	isBlock := key != nil && list.Kind == kind && list.Style&yaml.FlowStyle == 0 && list.Anchor == ""
	switch {
	case key == nil:
	case list.Anchor != "":
		return e, fmt.Errorf("%s has a YAML anchor, so a change would also apply elsewhere", use.list)
	case isBlock && use.last:
		e.first, e.end, column = f.endOf(key), f.endOf(key), list.Column
	case isBlock:
		e.first, e.end, column = key.Line, key.Line, list.Column
	case use.last:
		e.first, e.end, items = key.Line-1, f.endOf(key), slices.Concat(cmp.Or(list.Alias, list).Content, items)
	default:
		e.first, e.end, items = key.Line-1, f.endOf(key), slices.Concat(items, cmp.Or(list.Alias, list).Content)
	}
	node := &yaml.Node{Kind: kind, Content: items}
	if !isBlock {
		name := &yaml.Node{Kind: yaml.ScalarNode, Value: use.list, LineComment: use.key.LineComment}
		node = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{name, node}}
	}
	encoded, err := encode(node)
	for line := range strings.Lines(encoded) {
		if line != "\n" {
			line = strings.Repeat(" ", column-1) + line
		}
		e.lines = append(e.lines, strings.TrimSuffix(line, "\n")+f.newline())
	}
	return e, err
}
