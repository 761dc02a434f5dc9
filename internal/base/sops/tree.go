package sops

import (
	"slices"
	"strings"
)

// A node is one part of a file. All formats are read into nodes, so a file can be written in another format.
type node struct {
	kind nodeKind
	// key is set for a child of a mapping, unless that child is a comment.
	key string
	// value is a string, an int, a float64, a bool, a time.Time or nil. For a comment it is the text after the "#".
	value any
	// inline marks a comment that stands on the line of the next value.
	inline   bool
	children []node
}

type nodeKind int

const (
	scalar nodeKind = iota
	comment
	mapping
	list
)

func (n node) text() string {
	text, _ := n.value.(string)
	return text
}

func (n node) named(key string) node {
	n.key = key
	return n
}

// entries returns the children that are not comments.
func (n node) entries() []node {
	return slices.DeleteFunc(slices.Clone(n.children), func(child node) bool { return child.kind == comment })
}

// take removes the entries of a mapping whose key matches, and returns them.
func (n *node) take(matches func(key string) bool) []node {
	var taken, kept []node
	for _, child := range n.children {
		if child.kind != comment && matches(child.key) {
			taken = append(taken, child)
		} else {
			kept = append(kept, child)
		}
	}
	n.children = kept
	return taken
}

// A place is where a node is in its document.
type place struct {
	keys []string
	// comments are those directly before the node, and directly before each of its parents.
	comments []string
}

// String returns the keys as in "stringData.password".
func (p place) String() string { return strings.Join(p.keys, ".") }

// binding is what a value at this place is authenticated with.
func (p place) binding() string { return strings.Join(p.keys, ":") + ":" }

// walk calls visit for each scalar and comment, in the order of the file.
func (n *node) walk(at place, visit func(*node, place) error) error {
	if n.kind == scalar || n.kind == comment {
		return visit(n, at)
	}
	comments := slices.Clip(at.comments)
	for i := range n.children {
		child := &n.children[i]
		below := place{keys: at.keys, comments: comments}
		if child.kind == comment {
			comments = append(comments, child.text())
		} else {
			comments = slices.Clip(at.comments)
			if n.kind == mapping {
				below.keys = append(slices.Clip(at.keys), child.key)
			}
		}
		if err := child.walk(below, visit); err != nil {
			return err
		}
	}
	return nil
}
