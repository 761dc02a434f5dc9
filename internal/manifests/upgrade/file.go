package upgrade

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// File is a YAML file that is edited as text, so that its comments and layout stay.
type File struct {
	lines     []string
	documents []*yaml.Node
	// target is the release that the file is converted for. If it is nil, every removed field is converted.
	target APIs
}

// with returns the file with another content.
func (f *File) with(content []byte) (*File, error) {
	next, err := Parse(content)
	if err == nil {
		next.target = f.target
	}
	return next, err
}

// Parse reads a file. The caller has checked it with flux.CheckYAML.
func Parse(content []byte) (*File, error) {
	f := &File{lines: slices.Collect(strings.Lines(string(content)))}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return f, nil
		}
		if err != nil {
			return nil, err
		}
		f.documents = append(f.documents, document.Content...)
	}
}

// Note is a statement about one line of a file.
type Note struct {
	Line int
	Text string
}

// In returns the note as "file:line: text".
func (n Note) In(file string) string { return fmt.Sprintf("%s:%d: %s", file, n.Line, n.Text) }

// Result is a file after a rewrite.
type Result struct {
	Content []byte
	// Converted lists the fields that were converted or removed.
	Converted []Note
	// Refused lists what must be changed, and cannot be changed safely.
	Refused []Note
}

// An edit replaces the lines from first up to, but not including, end. Lines count from 0.
type edit struct {
	first, end int
	lines      []string
}

// Moves gives the new version of a kind, or an empty string if it stays. The kind is as it is written:
// the target of a patch may lack the group or the kind.
type Moves func(schema.GroupVersionKind) string

// Move moves the API versions, and changes nothing else.
func (f *File) Move(moves Moves) Result {
	moved, refused := f.moveVersions(moves)
	return Result{Content: moved, Refused: refused}
}

// Rewrite moves the API versions, and converts the fields that newer versions lack.
func (f *File) Rewrite(moves Moves) Result {
	moved, refused := f.moveVersions(moves)
	next, err := f.with(moved)
	if err != nil {
		return Result{Content: moved, Refused: []Note{{1, "the file would not be valid YAML: " + err.Error()}}}
	}
	result := next.convertFields()
	result.Refused = append(refused, result.Refused...)
	return result
}

func (f *File) apply(edits []edit) []byte {
	lines := slices.Clone(f.lines)
	// From the bottom up, so that no edit moves the lines of another. An insertion stays above a removal.
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(b.first-a.first, b.end-a.end) })
	for _, e := range edits {
		if e.first > 0 && !strings.HasSuffix(lines[e.first-1], "\n") {
			lines[e.first-1] += f.newline()
		}
		lines = slices.Replace(lines, e.first, e.end, e.lines...)
	}
	return []byte(strings.Join(lines, ""))
}

func (f *File) newline() string {
	if strings.HasSuffix(f.lines[0], "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// endOf returns the index of the first line after the entry of a block mapping that starts with key.
// Comments that are indented no deeper than the key belong to what follows.
func (f *File) endOf(key *yaml.Node) int {
	end := key.Line
	for i := key.Line; i < len(f.lines); i++ {
		text := strings.TrimSpace(f.lines[i])
		column := len(f.lines[i]) - len(strings.TrimLeft(f.lines[i], " ")) + 1
		isItem := column == key.Column && strings.HasPrefix(text+" ", "- ")
		switch {
		case text == "":
		case column > key.Column, isItem:
			end = i + 1
		case !strings.HasPrefix(text, "#"):
			return end
		}
	}
	return end
}

// LineOf returns the line of a field, such as spec.patches[0].target, in the first document of that kind that has it.
// It returns 0 if none has.
func (f *File) LineOf(kind, path string) int {
	names := strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	for _, document := range f.documents {
		if line := lineOf(document, names); line > 0 && text(document, "kind") == kind {
			return line
		}
	}
	return 0
}

func lineOf(node *yaml.Node, names []string) int {
	if node.Kind == yaml.SequenceNode {
		for i, item := range node.Content {
			if fmt.Sprint(i) == names[0] && len(names) > 1 {
				return lineOf(item, names[1:])
			}
		}
	}
	key, value := entry(node, names[0])
	switch {
	case key == nil:
		return 0
	case len(names) == 1:
		return key.Line
	}
	return lineOf(value, names[1:])
}

// entry returns a key of a mapping and its value, or nil twice.
func entry(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil, nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == name {
			return pair[0], pair[1]
		}
	}
	return nil, nil
}

// text returns the scalar under a key of a mapping; empty if there is none.
func text(mapping *yaml.Node, name string) string {
	_, value := entry(mapping, name)
	if value == nil {
		return ""
	}
	return cmp.Or(value.Alias, value).Value
}

// isEncrypted reports whether SOPS has signed a document, so that any edit would break its checksum.
func isEncrypted(document *yaml.Node) bool {
	_, sops := entry(document, "sops")
	return text(sops, "mac") != ""
}
