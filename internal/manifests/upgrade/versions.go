package upgrade

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// Mention is a place where a file specifies an API version: an object, a reference, or the target of a patch.
type Mention struct {
	schema.GroupVersionKind
	Line int
	// Encrypted says that the document is encrypted with SOPS.
	Encrypted bool

	// written is the text that contains the version. It is at column of Line, or after it.
	written string
	column  int
}

// Mentions lists the API versions in a file, also those inside inline patches.
func (f *File) Mentions() (mentions []Mention) {
	for _, document := range f.documents {
		for _, m := range mentionsIn(document, "") {
			m.Encrypted = isEncrypted(document)
			mentions = append(mentions, m)
		}
	}
	return mentions
}

// mentionsIn searches a node, which is the value of the given key or an item of that value.
func mentionsIn(node *yaml.Node, key string) (mentions []Mention) {
	switch node.Kind {
	case yaml.MappingNode:
		mentions = mentionOf(node)
		for pair := range slices.Chunk(node.Content, 2) {
			mentions = append(mentions, mentionsIn(pair[1], pair[0].Value)...)
		}
	case yaml.SequenceNode:
		for _, item := range node.Content {
			mentions = append(mentions, mentionsIn(item, key)...)
		}
	case yaml.ScalarNode:
		if key == "patch" || key == "patchesStrategicMerge" {
			return mentionsInPatch(node)
		}
	default:
	}
	return mentions
}

var apiVersionPattern = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)

func mentionOf(mapping *yaml.Node) []Mention {
	kind := schema.GroupVersionKind{
		Group: text(mapping, "group"), Version: text(mapping, "version"), Kind: text(mapping, "kind"),
	}
	_, value := entry(mapping, "apiVersion")
	if value != nil {
		kind = schema.FromAPIVersionAndKind(text(mapping, "apiVersion"), kind.Kind)
	} else {
		_, value = entry(mapping, "version")
	}
	isCore := kind.Group == "" && text(mapping, "apiVersion") != ""
	if isCore || kind.Group+kind.Kind == "" || !apiVersionPattern.MatchString(kind.Version) {
		return nil
	}
	value = cmp.Or(value.Alias, value)
	return []Mention{{GroupVersionKind: kind, Line: value.Line, written: value.Value, column: value.Column}}
}

// mentionsInPatch searches the YAML inside a string, and translates the places to those in the outer file.
func mentionsInPatch(patch *yaml.Node) []Mention {
	if _, err := flux.CheckYAML("", []byte(patch.Value)); err != nil {
		return nil // the build reports it
	}
	inner, err := Parse([]byte(patch.Value))
	if err != nil {
		return nil
	}
	mentions := inner.Mentions()
	for i := range mentions {
		if patch.Style&yaml.LiteralStyle != 0 {
			mentions[i].Line += patch.Line
		} else {
			mentions[i].Line, mentions[i].column = patch.Line, patch.Column
		}
	}
	return mentions
}

// moveVersions changes no line's number, so that later notes have the lines of the original file.
func (f *File) moveVersions(moves Moves) (content []byte, refused []Note) {
	lines, mentions := slices.Clone(f.lines), f.Mentions()
	// From the right, so that no replacement moves the column of another.
	slices.SortStableFunc(mentions, func(a, b Mention) int { return cmp.Or(a.Line-b.Line, b.column-a.column) })
	for _, m := range mentions {
		to := moves(m.GroupVersionKind)
		if to == "" || m.Line > len(lines) {
			continue
		}
		if m.Encrypted {
			refused = append(refused, Note{m.Line, "change " + m.Version + " to " + to + " with `sops edit`"})
			continue
		}
		line := []rune(lines[m.Line-1])
		start := min(m.column-1, len(line))
		replacement := strings.TrimSuffix(m.written, m.Version) + to
		lines[m.Line-1] = string(line[:start]) + strings.Replace(string(line[start:]), m.written, replacement, 1)
	}
	return []byte(strings.Join(lines, "")), refused
}
