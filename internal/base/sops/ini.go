package sops

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"gopkg.in/ini.v1"
)

// An INI file is a mapping of sections. A comment is the first child of its section, or follows its key.

func readINI(content []byte) ([]node, error) {
	file, err := ini.LoadSources(ini.LoadOptions{AllowNonUniqueSections: true}, content)
	if err != nil {
		return nil, errors.New("it is not a valid INI file")
	}
	document := node{kind: mapping}
	for _, section := range file.Sections() {
		children := iniComment(section.Comment)
		for _, key := range section.Keys() {
			children = append(children, node{key: key.Name(), value: key.Value()})
			children = append(children, iniComment(key.Comment)...)
		}
		document.children = append(document.children, node{kind: mapping, key: section.Name(), children: children})
	}
	return []node{document}, nil
}

// iniComment removes the ";" or "#" with which a comment starts.
func iniComment(text string) []node {
	if text == "" {
		return nil
	}
	return []node{{kind: comment, value: strings.TrimLeft(text, text[:1]+" ")}}
}

func writeINI(documents []node) ([]byte, error) {
	file := ini.Empty(ini.LoadOptions{AllowNonUniqueSections: true})
	file.DeleteSection(ini.DefaultSection)
	for _, document := range documents {
		for _, section := range document.entries() {
			if !addSection(file, section) {
				return nil, fmt.Errorf("its key %q cannot be a section of an INI file", section.key)
			}
		}
	}
	var out bytes.Buffer
	_, err := file.WriteTo(&out)
	return out.Bytes(), err
}

// addSection reports false unless n is a mapping of scalars, all with a name.
// For a deeper value, SOPS 3.13 writes a dump of its own Go types, which no program reads.
func addSection(file *ini.File, n node) bool {
	section, err := file.NewSection(n.key)
	if err != nil || n.kind != mapping {
		return false
	}
	var last *ini.Key
	for i, child := range n.children {
		switch {
		case child.kind != comment:
			last, err = section.NewKey(child.key, asText(child.value))
			if err != nil || child.kind != scalar {
				return false
			}
		case i == 0:
			section.Comment = child.text()
		case last != nil:
			last.Comment = child.text()
		}
	}
	return true
}
