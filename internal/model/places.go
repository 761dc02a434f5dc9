package model

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Places finds lines in the repository's files. It parses only the files that findings are about.
type Places struct {
	files     scan.Files
	documents map[string][]*yaml.Node
}

// NewPlaces returns Places that have parsed no file yet.
func NewPlaces(files scan.Files) Places { return Places{files, map[string][]*yaml.Node{}} }

// OfText returns the first line that contains a text, or 0.
func (p Places) OfText(file, text string) int {
	content, _ := p.files.Read(file) // an object's origin may be a folder
	return scan.LineOf(content, text)
}

// OfField returns the line of an object's field, such as spec.ports[0].name. If the file does not contain that
// field, as when a patch adds it, it returns the line of the nearest parent. It returns 0 if the object is not there.
func (p Places) OfField(file string, object scan.Ref, field string) int {
	node := p.document(file, object)
	if node == nil {
		return 0
	}
	line := node.Line
	for field != "" {
		var key *yaml.Node
		key, node, field = descend(node, field)
		if node == nil {
			break
		}
		line = key.Line
	}
	return line
}

// document prefers the exact name, since kustomize may have added a prefix or suffix, or substituted it.
func (p Places) document(file string, object scan.Ref) *yaml.Node {
	if _, parsed := p.documents[file]; !parsed {
		content, _ := p.files.Read(file) // as above
		decoder := yaml.NewDecoder(bytes.NewReader(content))
		p.documents[file] = nil
		for document := new(yaml.Node); decoder.Decode(document) == nil; document = new(yaml.Node) {
			p.documents[file] = append(p.documents[file], document.Content...)
		}
	}
	var exact, similar *yaml.Node
	for _, document := range p.documents[file] {
		name, namespace := valueAt(document, "metadata.name"), valueAt(document, "metadata.namespace")
		switch {
		case valueAt(document, "kind") != object.Kind:
		case name == object.Name && namespace == object.Namespace:
			return document
		case name == object.Name:
			exact = cmp.Or(exact, document)
		case strings.Contains(object.Name, name) || strings.Contains(name, "${"):
			similar = cmp.Or(similar, document)
		}
	}
	return cmp.Or(exact, similar)
}

func valueAt(node *yaml.Node, field string) string {
	for field != "" && node != nil {
		_, node, field = descend(node, field)
	}
	if node == nil {
		return ""
	}
	return node.Value
}

// descend follows the first step of a field's path: a key, [index], or [key="value"] as the API server writes it.
func descend(node *yaml.Node, field string) (key, value *yaml.Node, rest string) {
	if selector, inList := strings.CutPrefix(field, "["); inList {
		selector, rest, _ = strings.Cut(selector, "]")
		name, wanted, _ := strings.Cut(strings.Split(selector, ",")[0], "=")
		for i, item := range node.Content {
			if selector == strconv.Itoa(i) || wanted != "" && valueAt(item, name) == strings.Trim(wanted, `"`) {
				return item, item, strings.TrimPrefix(rest, ".")
			}
		}
		return nil, nil, ""
	}
	// A key may contain dots, so the longest one that fits is taken.
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		after, fits := strings.CutPrefix(field, node.Content[i].Value)
		fits = fits && after != field && (after == "" || after[0] == '.' || after[0] == '[')
		if fits && (key == nil || len(node.Content[i].Value) > len(key.Value)) {
			key, value, rest = node.Content[i], node.Content[i+1], strings.TrimPrefix(after, ".")
		}
	}
	return key, value, rest
}
