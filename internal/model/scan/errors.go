package scan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ErrUnset is wrapped by the Err of a build that fails on the variables in its Unset.
var ErrUnset = errors.New("nothing sets")

// PathError is the Err of a build whose path is not a folder of its source.
type PathError struct{ Path, Reason string }

func (e *PathError) Error() string { return "path " + e.Path + " " + e.Reason }

// FileError is the Err of a build that fails on a mistake in one file. Line is 0 if it is not known.
type FileError struct {
	File string
	Line int
	Err  error
}

func (e *FileError) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

// Unwrap returns the mistake.
func (e *FileError) Unwrap() error { return e.Err }

// NotManifestError is the Err of a build that reaches a valid YAML file which is meant for another tool.
type NotManifestError struct {
	File string
	Err  error
}

// Error names the file and what is wrong with it.
func (e *NotManifestError) Error() string {
	return fmt.Sprintf("%s is not a Kubernetes manifest: %v", e.File, e.Err)
}

// Unwrap returns the parser's error.
func (e *NotManifestError) Unwrap() error { return e.Err }

// LineOf returns the number of the first line that contains a text, or 0. It prefers a line that is no comment.
func LineOf(content []byte, text string) int {
	number, inComment := 0, 0
	for line := range bytes.Lines(content) {
		number++
		switch {
		case !bytes.Contains(line, []byte(text)):
		case bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")):
			inComment = cmp.Or(inComment, number)
		default:
			return number
		}
	}
	return inComment
}

// parserLine matches the line in an error of yaml 3.0, and the text that follows it.
var parserLine = regexp.MustCompile(`line (\d+): (.*)`)

// syntaxError returns the first mistake in a file's YAML, or nil. kustomize counts lines from the start of
// each document, so the file is parsed again here.
func (e *export) syntaxError(name string) error {
	decoder := yaml.NewDecoder(bytes.NewReader(e.content(name)))
	for {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			continue
		}
		line, text := 0, strings.TrimPrefix(err.Error(), "yaml: ")
		if match := parserLine.FindStringSubmatch(text); match != nil {
			line, _ = strconv.Atoi(match[1]) // the pattern matches only digits
			text = match[2]
		}
		return &FileError{e.artifact.origin(name), line, e.presentable(errors.New("invalid YAML: " + text))}
	}
}

var templateLine = regexp.MustCompile(`(?m)^\s*\{\{`)

// manifestError explains why kustomize cannot read objects from a file. Only a file that no kustomization
// lists, and in which nothing looks like a manifest, is taken for another tool's.
func (e *export) manifestError(name string, cause error) error {
	file := e.artifact.origin(name)
	meant := e.listedBy[name].file != ""
	if !meant && templateLine.Match(e.content(name)) {
		return &NotManifestError{File: file, Err: errors.New("it is a template")}
	}
	if err := e.syntaxError(name); err != nil {
		return err
	}
	line := 0
	decoder := yaml.NewDecoder(bytes.NewReader(e.content(name)))
	for document := new(yaml.Node); decoder.Decode(document) == nil; document = new(yaml.Node) {
		var fields struct {
			APIVersion                 yaml.Node `yaml:"apiVersion"`
			Kind, Metadata, Spec, Data yaml.Node
		}
		_ = document.Decode(&fields) // a document of another shape has none of them
		var metadata struct{ Name string }
		_ = fields.Metadata.Decode(&metadata) // as above
		present := []yaml.Node{fields.APIVersion, fields.Kind, fields.Metadata, fields.Spec, fields.Data}
		present = slices.DeleteFunc(present, func(n yaml.Node) bool { return n.IsZero() })
		meant = meant || len(present) > 2 || len(present) == 2 && !fields.Metadata.IsZero()
		complete := fields.APIVersion.Value != "" && fields.Kind.Value != "" && metadata.Name != ""
		if line == 0 && !complete && len(document.Content[0].Content)+len(document.Content[0].Value) > 0 {
			line = document.Content[0].Line
		}
	}
	switch {
	case !meant:
		return &NotManifestError{File: file, Err: cause}
	case line > 0:
		return &FileError{file, line, errIncomplete}
	}
	return &FileError{File: file, Err: cause}
}

var errIncomplete = errors.New("an object lacks its apiVersion, kind or metadata.name")

var unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)

// kustomizationError places an error from reading a kustomization file.
func (e *export) kustomizationError(name string, cause error) error {
	if err := e.syntaxError(name); err != nil {
		return err
	}
	located := &FileError{File: e.artifact.origin(name), Err: e.presentable(cause)}
	if match := unknownField.FindStringSubmatch(cause.Error()); match != nil {
		located.Line = LineOf(e.content(name), match[1])
	}
	return located
}
