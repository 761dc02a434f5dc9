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
	MaxFileSize = 128 << 20
	maxDepth    = 1000
	// A value is a key, a scalar, a list or a mapping. Each takes up to a kilobyte in kustomize.
	maxDocumentValues = 500_000
	maxValues         = 3_000_000
	// A document with more than maxSeparators is not parsed even to count its values. No ConfigMap has room for more.
	maxSeparators = 1 << 20
	separatorSet  = ",:-?[{"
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
	return new(YAMLBudget).Check(name, data)
}

// CheckSize returns an error that starts with name if a file is too large to be read into memory.
func CheckSize(name string, size int64) error {
	if size > MaxFileSize {
		return fmt.Errorf("%s %w: it is larger than %d MiB", name, ErrLimit, MaxFileSize>>20)
	}
	return nil
}

// A YAMLBudget limits the values in all the files of one build.
type YAMLBudget struct {
	values int
	// Ordinary documents are parsed for a count only once their estimates say that the limit may be near.
	uncounted [][]byte
	estimate  int
}

// Check is CheckYAML for one more file.
func (b *YAMLBudget) Check(name string, data []byte) (objects int, err error) {
	if err := CheckSize(name, int64(len(data))); err != nil {
		return 0, err
	}
	e := expansion{bytesLeft: min(maxAliasRatio*int64(len(data)), maxAliasSize)}
	// kustomize also splits the text first, so a syntax error in one document does not hide the next one.
	for document := range bytes.SplitSeq(data, []byte("\n---")) {
		count, err := b.add(document, &e)
		if err != nil {
			return 0, fmt.Errorf("%s %w: %w", name, ErrLimit, err)
		}
		objects += count
		if objects > MaxObjects {
			return 0, fmt.Errorf("%s %w: it contains more than %d objects", name, ErrLimit, MaxObjects)
		}
	}
	return objects, nil
}

// add checks one document, and returns the number of its objects.
func (b *YAMLBudget) add(document []byte, e *expansion) (objects int, err error) {
	separators := countSeparators(document)
	if separators > maxSeparators {
		return 0, fmt.Errorf("one YAML document has more than %d of the characters %s, which separate values",
			maxSeparators, separatorSet)
	}
	var root yaml.Node
	if mostValues(separators) <= maxDocumentValues && !mayExceedLimits(document) {
		b.uncounted = append(b.uncounted, document)
		b.estimate += mostValues(separators)
	} else if err := b.count(document, &root, e); err != nil {
		return 0, err
	}
	for b.values+b.estimate > maxValues && len(b.uncounted) > 0 {
		earlier := b.uncounted[0]
		b.uncounted, b.estimate = b.uncounted[1:], b.estimate-mostValues(countSeparators(earlier))
		if err := b.count(earlier, &yaml.Node{}, e); err != nil {
			return 0, err
		}
	}
	if b.values > maxValues {
		return 0, fmt.Errorf("with it, the build reads more than %d YAML values", maxValues)
	}
	return countObjects(&root), nil
}

// count parses a document into root, and adds its values.
func (b *YAMLBudget) count(document []byte, root *yaml.Node, e *expansion) error {
	if yaml.Unmarshal(document, root) != nil {
		return nil
	}
	e.values = 0
	err := e.visit(root, 0, false)
	b.values += e.values
	return err
}

// mostValues relies on a separator starting at most two values, as the comma in {a, b} does.
func mostValues(separators int) int { return 2*separators + 2 }

func countSeparators(document []byte) (count int) {
	for i := range len(separatorSet) {
		count += bytes.Count(document, []byte{separatorSet[i]})
	}
	return count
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
type expansion struct {
	bytesLeft int64
	// values counts those of the current document.
	values int
}

func (e *expansion) visit(node *yaml.Node, depth int, inAlias bool) error {
	e.values++
	if inAlias {
		e.bytesLeft -= int64(len(node.Value)) + valueOverhead
	}
	switch {
	case e.bytesLeft < 0:
		return fmt.Errorf("its YAML aliases expand to more than %d times its size, or to more than %d MiB",
			maxAliasRatio, maxAliasSize>>20)
	case e.values > maxDocumentValues:
		return fmt.Errorf("one YAML document has more than %d values", maxDocumentValues)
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
