package sops

import (
	"bytes"
	"errors"
	"path"
	"strings"
)

// Format is one of the file formats of SOPS.
type Format string

// The formats, by the names that the sops command has for them.
const (
	YAML   Format = "yaml"
	JSON   Format = "json"
	Dotenv Format = "dotenv"
	INI    Format = "ini"
	// Binary is any content, encrypted as one value in a JSON file.
	Binary Format = "binary"
)

// FormatOf returns the format that kustomize-controller assumes for the name of a file, or for the key of a Secret.
func FormatOf(name string) Format {
	switch path.Ext(name) {
	case ".yaml", ".yml":
		return YAML
	case ".json", ".dockerconfigjson":
		return JSON
	case ".env":
		return Dotenv
	case ".ini":
		return INI
	}
	return Binary
}

// Detect returns the format of an encrypted file, as kustomize-controller recognises it in the data of a Secret.
func Detect(content []byte) (format Format, encrypted bool) {
	for _, format := range []Format{JSON, Dotenv, YAML, INI} {
		if format.IsEncrypted(content) {
			return format, true
		}
	}
	return "", false
}

// IsEncrypted reports whether kustomize-controller takes content for an encrypted file in this format.
func (f Format) IsEncrypted(content []byte) bool {
	sign := `"mac": "ENC[`
	switch f {
	case YAML:
		sign = "mac: ENC["
	case Dotenv:
		sign = "sops_mac=ENC["
	case INI:
		sign = "[sops]"
	}
	return bytes.Contains(content, []byte(sign)) && bytes.Contains(content, []byte(Marker))
}

// read returns the documents of an encrypted file without their metadata, and the metadata of the first.
func (f Format) read(content []byte) (documents []node, fields flatFields, err error) {
	switch f {
	case YAML:
		documents, err = readYAML(content)
	case Dotenv:
		documents, err = readDotenv(content)
	case INI:
		documents, err = readINI(content)
	default:
		documents, err = readJSON(content)
	}
	if err != nil {
		return nil, nil, err
	}
	fields = flatFields{}
	for i := range documents {
		for _, field := range f.takeMetadata(&documents[i]) {
			if i == 0 {
				fields.add(field.key, field)
			}
		}
	}
	if fields["mac"] == "" {
		return nil, nil, errors.New("it has no SOPS metadata")
	}
	return documents, fields, nil
}

// takeMetadata removes the fields of the metadata from a document, and returns them.
func (f Format) takeMetadata(document *node) []node {
	if f == Dotenv {
		fields := document.take(func(key string) bool { return strings.HasPrefix(key, "sops_") })
		for i := range fields {
			fields[i].key = strings.TrimPrefix(fields[i].key, "sops_")
		}
		return fields
	}
	for _, section := range document.take(func(key string) bool { return key == "sops" }) {
		return section.entries()
	}
	return nil
}

// write returns the bytes that SOPS 3.13 writes for the documents. Only YAML can have more than one.
func (f Format) write(documents []node) ([]byte, error) {
	switch f {
	case YAML:
		return writeYAML(documents)
	case JSON:
		return writeJSON(documents[0])
	case Dotenv:
		return writeDotenv(documents[0])
	case INI:
		return writeINI(documents)
	}
	for _, entry := range documents[0].entries() {
		if data, isText := entry.value.(string); entry.key == "data" && isText && len(documents) == 1 {
			return []byte(data), nil
		}
	}
	return nil, errors.New("it was not encrypted as a binary file")
}
