package edit

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// text is a file as its lines. An edit that it cannot make leaves a text that does not pass the comparison.
type text struct {
	lines   []string
	newline string
}

// set follows the field's path as far as it exists, and writes the rest there.
func (t *text) set(node *yaml.Node, f Field, value *yaml.Node) {
	var key *yaml.Node
	path := f.Path
	for len(path) > 0 {
		nextKey, next := entry(node, path[0])
		if next == nil {
			break
		}
		key, node, path = nextKey, next, path[1:]
	}
	for _, name := range slices.Backward(path) {
		value = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: name}, value}}
	}
	adds := node.Kind == value.Kind && (len(path) > 0 || f.Append)
	switch {
	case adds && node.Style == yaml.FlowStyle:
		t.addInFlow(node, value)
	case adds && node.Kind == yaml.MappingNode:
		lastKey := node.Content[len(node.Content)-2]
		t.insert(t.endOf(lastKey), lastKey.Column-1, value)
	case adds:
		t.insert(t.endOf(key), node.Column-1, value)
	case node.Kind == yaml.ScalarNode && node.Value == "" && node.Style == 0 && value.Kind != yaml.ScalarNode:
		t.insert(key.Line, key.Column+1, value)
	case node.Kind == yaml.ScalarNode:
		length := utf8.RuneCountInString(node.Value)
		if node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
			length += 2
		}
		t.replace(node.Line, node.Column, length, inFlow(value))
	}
}

// addInFlow writes the entries of a mapping at the start of one in {braces}, or the items of a list at its end.
func (t *text) addInFlow(node, value *yaml.Node) {
	added := inFlow(value)
	added = added[1 : len(added)-1]
	switch {
	case len(node.Content) == 0:
		t.replace(node.Line, node.Column+1, 0, added)
	case node.Kind == yaml.MappingNode:
		t.replace(node.Content[0].Line, node.Content[0].Column, 0, added+", ")
	default:
		if line, column, found := t.closingBracket(node); found {
			t.replace(line, column, 0, ", "+added)
		}
	}
}

// closingBracket finds the end of a list in [brackets]: the first ] at which the text from its start is a whole list.
func (t *text) closingBracket(list *yaml.Node) (line, column int, found bool) {
	var seen []rune
	for i := list.Line - 1; i < len(t.lines); i++ {
		for j, r := range []rune(t.lines[i]) {
			if i == list.Line-1 && j < list.Column-1 {
				continue
			}
			seen = append(seen, r)
			if r == ']' && yaml.Unmarshal([]byte(string(seen)), new([]any)) == nil {
				return i + 1, j + 1, true
			}
		}
	}
	return 0, 0, false
}

// replace counts lines and columns from 1, and columns in characters, as the parser does.
func (t *text) replace(line, column, length int, with string) {
	if line > len(t.lines) {
		return
	}
	runes := []rune(t.lines[line-1])
	if end := column - 1 + length; end <= len(runes) {
		t.lines[line-1] = string(runes[:column-1]) + with + string(runes[end:])
	}
}

// insert writes a value as a block, after a line.
func (t *text) insert(after, indent int, value *yaml.Node) {
	var block strings.Builder
	encoder := yaml.NewEncoder(&block)
	encoder.SetIndent(2)
	_ = encoder.Encode(value) // it was parsed from YAML
	var added []string
	for line := range strings.Lines(block.String()) {
		added = append(added, strings.Repeat(" ", indent)+strings.TrimSuffix(line, "\n")+t.newline)
	}
	after = min(after, len(t.lines))
	if last := len(added) - 1; !strings.HasSuffix(t.lines[after-1], "\n") { // the file still ends without a newline
		t.lines[after-1] += t.newline
		if !strings.Contains(block.String(), "|") { // a block of text would lose its last line break
			added[last] = strings.TrimSuffix(added[last], t.newline)
		}
	}
	t.lines = slices.Insert(t.lines, after, added...)
}

// endOf returns the last line of the entry that starts with a key of a block mapping.
// Comments that are indented no deeper than the key belong to what follows.
func (t *text) endOf(key *yaml.Node) int {
	end := key.Line
	for i := key.Line; i < len(t.lines); i++ {
		content := strings.TrimSpace(t.lines[i])
		column := len(t.lines[i]) - len(strings.TrimLeft(t.lines[i], " ")) + 1
		switch {
		case content == "":
		case column > key.Column, column == key.Column && strings.HasPrefix(content+" ", "- "):
			end = i + 1
		case !strings.HasPrefix(content, "#"):
			return end
		}
	}
	return end
}

// inFlow writes a value on one line.
func inFlow(value *yaml.Node) string {
	var flatten func(node yaml.Node) *yaml.Node
	flatten = func(node yaml.Node) *yaml.Node {
		node.Content = slices.Clone(node.Content)
		for i, child := range node.Content {
			node.Content[i] = flatten(*child)
		}
		switch {
		case node.Kind != yaml.ScalarNode:
			node.Style = yaml.FlowStyle
		case strings.Contains(node.Value, "\n"):
			node.Style = yaml.DoubleQuotedStyle
		}
		return &node
	}
	line, _ := yaml.Marshal(flatten(*value)) // it was parsed from YAML
	return strings.TrimSpace(string(line))
}
