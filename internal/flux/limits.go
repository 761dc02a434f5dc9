package flux

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// The limits on a repository's YAML. docs/security.md states them.
const (
	// MaxObjects is the limit for one file, and for all the files of one build together.
	MaxObjects  = 100_000
	maxFileSize = 128 << 20
	maxDepth    = 1000
	// The values that aliases add to a file may be maxAliasRatio times its size, and at most maxAliasSize bytes.
	maxAliasRatio = 100
	maxAliasSize  = 16 << 20
	// valueOverhead is added to the length of each value, so that empty values count too.
	valueOverhead = 8
	// A List with at most smallList items is not parsed only to count them.
	smallList = 1000
)

// ErrLimit is wrapped by the error for YAML that is too large to parse safely.
var ErrLimit = errors.New("exceeds a limit of fluxstrap")

// anchorPattern matches the start of every anchor. The zero byte is there for UTF-16, which the parser also reads.
var anchorPattern = regexp.MustCompile(`&[\w\x00-]`)

// CheckYAML returns an error that starts with name if data exceeds a limit. Otherwise it counts the objects.
// It does not report syntax errors: the parser that runs next does.
//
// kustomize 5.8 expands aliases with no limit. The guard in yaml 3.0 is not enough to protect it: that guard ignores
// the length of a value, starts again for each document, and skips a mapping that has a duplicate key.
func CheckYAML(name string, data []byte) (objects int, err error) {
	if len(data) > maxFileSize {
		return 0, fmt.Errorf("%s %w: it is larger than %d MiB", name, ErrLimit, maxFileSize>>20)
	}
	e := expansion{bytesLeft: min(maxAliasRatio*int64(len(data)), maxAliasSize)}
	// kustomize also splits the text first, so a syntax error in one document does not hide the next one.
	for document := range bytes.SplitSeq(data, []byte("\n---")) {
		var root yaml.Node
		if mayExceedLimits(document) && yaml.Unmarshal(document, &root) == nil {
			if err := e.visit(&root, 0, false); err != nil {
				return 0, fmt.Errorf("%s %w: %w", name, ErrLimit, err)
			}
		}
		objects += countObjects(&root)
		if objects > MaxObjects {
			return 0, fmt.Errorf("%s %w: it contains more than %d objects", name, ErrLimit, MaxObjects)
		}
	}
	return objects, nil
}

// mayExceedLimits is false for ordinary documents, which therefore are not parsed twice.
func mayExceedLimits(document []byte) bool {
	count := func(text string) int { return bytes.Count(document, []byte(text)) }
	indent := 0
	for line := range bytes.Lines(document) {
		indent = max(indent, len(line)-len(bytes.TrimLeft(line, " -?:")))
	}
	// Each bracket, and each column of indentation, opens at most two levels.
	mayBeDeep := 2*(count("[")+count("{")+indent+2) > maxDepth
	mayHaveAlias := count("*") > 0 && anchorPattern.Match(document)
	return mayBeDeep || mayHaveAlias || count("kind") > smallList
}

// countObjects returns the number of items in a List, and 1 for any other document.
func countObjects(root *yaml.Node) int {
	var list struct{ Items []yaml.Node }
	_ = root.Decode(&list) // a document of another shape has no items
	return max(1, len(list.Items))
}

// An expansion follows the aliases of one file without copying their values.
type expansion struct{ bytesLeft int64 }

func (e *expansion) visit(node *yaml.Node, depth int, inAlias bool) error {
	if inAlias {
		e.bytesLeft -= int64(len(node.Value)) + valueOverhead
	}
	switch {
	case e.bytesLeft < 0:
		return fmt.Errorf("its YAML aliases expand to more than %d times its size, or to more than %d MiB",
			maxAliasRatio, maxAliasSize>>20)
	case depth > maxDepth:
		return fmt.Errorf("its YAML is nested more than %d levels deep", maxDepth)
	case node.Alias != nil:
		return e.visit(node.Alias, depth, true)
	}
	for _, child := range node.Content {
		if err := e.visit(child, depth+1, inAlias); err != nil {
			return err
		}
	}
	return nil
}
