package render

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"path"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Entry is an item of a list in kustomization.yaml.
type Entry struct {
	list string
	file string
	// target is the YAML of a patch's selector, if it has one.
	target string
}

// Resource is the entry of a file or folder under `resources`.
func Resource(file string) Entry { return Entry{list: "resources", file: file} }

// Patch is the entry of a file under `patches`.
func Patch(file string) Entry { return Entry{list: "patches", file: file} }

// lines returns the entry as an item of a block list.
func (e Entry) lines() []string {
	quoted, _ := yaml.Marshal(e.file) // text always marshals
	file := strings.TrimSpace(string(quoted))
	if e.list != "patches" {
		return []string{"- " + file}
	}
	lines := []string{"- path: " + file}
	for line := range strings.Lines(e.target) {
		lines = append(lines, "  "+strings.TrimSuffix(line, "\n"))
	}
	return lines
}

func (e Entry) is(item *yaml.Node) bool {
	item = cmp.Or(item.Alias, item)
	if _, file := field(item, "path"); file != nil {
		item = cmp.Or(file.Alias, file)
	}
	return item.Kind == yaml.ScalarNode && path.Clean(item.Value) == e.file
}

// In reports whether a kustomization file lists the entry.
func (e Entry) In(content []byte) bool {
	k, err := parseKustomization(content, e.list)
	return err == nil && slices.ContainsFunc(k.items(), e.is)
}

// AddTo puts the entry at the head of its list, where a patch of ours gives way to the user's.
func (e Entry) AddTo(content []byte) ([]byte, error) {
	k, err := parseKustomization(content, e.list)
	if err != nil || slices.ContainsFunc(k.items(), e.is) {
		return content, err
	}
	added, at, indent := e.lines(), len(k.lines), ""
	var item yaml.Node
	if err := yaml.Unmarshal([]byte(strings.Join(added, "\n")), &item); err != nil {
		return nil, err
	}

	switch {
	case k.key == nil:
		added = slices.Insert(added, 0, e.list+":")
		k.root.Content = append(k.root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: e.list}, item.Content[0])
	case len(k.items()) == 0:
		at, *k.list = min(k.key.Line, at), *item.Content[0]
	default:
		at, indent = min(k.key.Line, at), strings.Repeat(" ", k.list.Column-1)
		k.list.Content = slices.Insert(k.list.Content, 0, item.Content[0].Content[0])
	}
	for i := range added {
		added[i] = indent + added[i] + k.newline
	}
	return k.encode(slices.Insert(k.lines, at, added...))
}

// RemoveFrom takes the entry out, and its list too if that is then empty.
func (e Entry) RemoveFrom(content []byte) ([]byte, error) {
	k, err := parseKustomization(content, e.list)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(k.items(), e.is)
	if i < 0 {
		return content, nil
	}
	first, last := k.list.Content[i].Line, lastLine(k.list.Content[i])
	switch k.list.Content = slices.Delete(k.list.Content, i, i+1); {
	case len(k.list.Content) > 0, k.list.Style == yaml.FlowStyle:
	case first == k.key.Line+1 && !strings.Contains(k.lines[k.key.Line-1], "#"):
		first = k.key.Line
		k.root.Content = slices.DeleteFunc(k.root.Content, func(n *yaml.Node) bool { return n == k.key || n == k.list })
	default: // the key stays for the sake of its comments
		*k.list = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	if content, err = k.encode(slices.Delete(k.lines, min(first-1, len(k.lines)), min(last, len(k.lines)))); err != nil {
		return nil, err
	}
	return e.RemoveFrom(content) // it may be listed twice
}

// kustomization is a user's file, both as nodes and as lines. An edit is made to each.
type kustomization struct {
	document, root, key, list *yaml.Node
	lines                     []string
	// rest reads what follows the first document, which kustomize ignores.
	rest *yaml.Decoder
	// The lines contain no BOM and each ends in a newline, so that the first and the last can be
	// edited like any other.
	bom, newline string
	unterminated bool
}

func parseKustomization(content []byte, list string) (*kustomization, error) {
	if _, err := flux.CheckYAML("the file", content); err != nil {
		return nil, err
	}
	text := strings.TrimPrefix(string(content), "\ufeff")
	k := &kustomization{document: &yaml.Node{}, bom: string(content[:len(content)-len(text)]), newline: "\n"}
	if strings.Contains(text, "\r\n") {
		k.newline = "\r\n"
	}
	if k.unterminated = text != "" && !strings.HasSuffix(text, "\n"); k.unterminated {
		text += k.newline
	}
	k.lines = slices.Collect(strings.Lines(text))
	// yaml 3.0 takes the CRLF after a comment for two line breaks, and would write both.
	k.rest = yaml.NewDecoder(bytes.NewReader(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n"))))
	if err := k.rest.Decode(k.document); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if k.document.IsZero() {
		k.document = &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	if k.root = k.document.Content[0]; k.root.Kind != yaml.MappingNode {
		return nil, errors.New("expected keys and values")
	}
	k.key, k.list = field(k.root, list)
	// A list of ours would hide one that comes by a merge, and Flux would prune what that contains.
	if merge, _ := field(k.root, "<<"); merge != nil && k.key == nil {
		return nil, errors.New(list + " may come from a merge with <<; write the keys out")
	}
	if k.list != nil && (k.list.Anchor != "" || k.list.Kind != yaml.SequenceNode && k.list.Tag != "!!null") {
		return nil, errors.New(list + " is not a plain list")
	}
	return k, nil
}

func (k *kustomization) items() []*yaml.Node {
	if k.list == nil {
		return nil
	}
	return k.list.Content
}

// encode returns the edited lines, which keep every other byte, if they mean
// the same as the edited nodes. Where they do not, as with a list in [brackets],
// it writes the nodes, which keeps the comments but not the spacing.
func (k *kustomization) encode(lines []string) ([]byte, error) {
	var want any
	if err := k.document.Decode(&want); err != nil {
		return nil, err
	}
	same := func(text []byte) bool {
		var got any
		return yaml.Unmarshal(text, &got) == nil && (reflect.DeepEqual(want, got) || got == nil && len(k.root.Content) == 0)
	}
	if spliced := k.frame(strings.Join(lines, "")); same(spliced) {
		return spliced, nil
	}
	text, err := k.rewrite()
	if whole := []byte(k.bom + text); err == nil && same(whole) {
		return whole, nil
	}
	return nil, cmp.Or(err, errors.New("it cannot be edited without changing its other content; "+
		"write its lists with one `- item` on each line"))
}

func (k *kustomization) rewrite() (string, error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	for document := k.document; ; {
		if err := encoder.Encode(document); err != nil {
			return "", err
		}
		document = &yaml.Node{}
		if err := k.rest.Decode(document); errors.Is(err, io.EOF) {
			return strings.ReplaceAll(out.String(), "\n", k.newline), nil
		} else if err != nil {
			return "", err
		}
	}
}

// frame gives text the start and the end that the user's file had.
func (k *kustomization) frame(text string) []byte {
	if k.unterminated {
		text = strings.TrimSuffix(text, k.newline)
	}
	return []byte(k.bom + text)
}

// field finds a key as kustomize does, in any case.
func field(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if key := mapping.Content[i]; strings.EqualFold(cmp.Or(key.Alias, key).Value, name) {
			return mapping.Content[i], mapping.Content[i+1]
		}
	}
	return nil, nil
}

func lastLine(node *yaml.Node) int {
	if len(node.Content) == 0 {
		return node.Line
	}
	return lastLine(node.Content[len(node.Content)-1])
}
