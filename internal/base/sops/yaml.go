package sops

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// SOPS keeps the comments of a YAML file, but moves some of them. The places matter, because the name of a
// generated Secret ends in a hash of its content.

func readYAML(content []byte) (documents []node, err error) {
	if _, err := flux.CheckYAML("it", content); err != nil {
		return nil, err
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, errors.New("it is not valid YAML")
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && root.ShortTag() != "!!null" {
			return nil, errors.New("it has a YAML document that is not a mapping")
		}
		entries := node{kind: mapping, children: fromYAML(root).children}
		documents = append(documents, withComments(withComments(entries, root), &document))
	}
}

// fromYAML converts a value. The caller places the comments that belong to the value as a whole.
func fromYAML(y *yaml.Node) node {
	var n node
	switch y.Kind {
	case yaml.AliasNode:
		return withComments(fromYAML(y.Alias), y.Alias)
	case yaml.SequenceNode:
		n.kind = list
		for _, item := range y.Content {
			n.children = append(n.children, betweenComments(fromYAML(item), item)...)
		}
	case yaml.MappingNode:
		n.kind = mapping
		for pair := range slices.Chunk(y.Content, 2) {
			n.children = append(n.children, fromYAMLPair(pair[0], pair[1])...)
		}
	default:
		_ = y.Decode(&n.value) // SOPS also reads a value that contradicts its tag as null
	}
	return n
}

func fromYAMLPair(key, value *yaml.Node) []node {
	entry := fromYAML(value).named(key.Value)
	nodes := betweenComments(entry, value)
	if value.Kind == yaml.MappingNode || value.Kind == yaml.SequenceNode {
		nodes = []node{withComments(entry, value)}
	}
	return slices.Concat(comments(key.HeadComment, key.LineComment), nodes, comments(key.FootComment))
}

// betweenComments returns n with the comments of y as its neighbours.
func betweenComments(n node, y *yaml.Node) []node {
	inline := comments(y.LineComment)
	for i := range inline {
		inline[i].inline = true
	}
	return slices.Concat(comments(y.HeadComment), inline, []node{n}, comments(y.FootComment))
}

// withComments returns a mapping or a list with the comments of y as its first and last children.
func withComments(n node, y *yaml.Node) node {
	if n.kind != scalar {
		n.children = slices.Concat(comments(y.HeadComment, y.LineComment), n.children, comments(y.FootComment))
	}
	return n
}

// comments returns a node for each line of the blocks.
func comments(blocks ...string) (nodes []node) {
	for line := range strings.FieldsFuncSeq(strings.Join(blocks, "\n"), func(r rune) bool { return r == '\n' }) {
		nodes = append(nodes, node{kind: comment, value: line[1:]})
	}
	return nodes
}

func writeYAML(documents []node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	for _, document := range documents {
		root, err := toYAML(document)
		if err == nil {
			err = encoder.Encode(&yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{root}})
		}
		if err != nil {
			return nil, errors.New("it has a value that YAML cannot express")
		}
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func toYAML(n node) (*yaml.Node, error) {
	y := &yaml.Node{Kind: yaml.SequenceNode}
	switch n.kind {
	case scalar:
		y = &yaml.Node{}
		return y, y.Encode(n.value)
	case mapping:
		y.Kind = yaml.MappingNode
	}
	var above, beside string // the comments that wait for the next entry
	var last *yaml.Node      // the node with which the previous entry starts
	for _, child := range n.children {
		switch {
		case child.kind == comment && child.inline:
			beside = joinLines(beside, "#"+child.text())
		case child.kind == comment:
			above = joinLines(above, "#"+child.text())
		default:
			entry, err := toYAMLEntry(n, child)
			if err != nil {
				return nil, err
			}
			entry[len(entry)-1].LineComment = beside
			if last == nil {
				y.HeadComment = above
			} else {
				entry[0].HeadComment = joinLines(above, entry[0].HeadComment)
			}
			y.Content = append(y.Content, entry...)
			above, beside, last = "", "", entry[0]
		}
	}
	if last == nil {
		y.HeadComment = joinLines(above, beside)
	} else {
		last.FootComment = joinLines(above, beside)
	}
	return y, nil
}

// toYAMLEntry returns the key and the value of a mapping's child, or only the value of a list's.
func toYAMLEntry(parent, child node) ([]*yaml.Node, error) {
	value, err := toYAML(child)
	if err != nil || parent.kind == list {
		return []*yaml.Node{value}, err
	}
	key, err := toYAML(node{value: child.key})
	return []*yaml.Node{key, value}, err
}

func joinLines(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n" + second
}
