package sops

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
)

// readJSON reads tokens, because SOPS keeps the order of the keys.
func readJSON(content []byte) ([]node, error) {
	if !json.Valid(content) {
		return nil, errors.New("it is not valid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	return []node{nextJSON(decoder)}, nil
}

// nextJSON reads one value from valid JSON.
func nextJSON(decoder *json.Decoder) node {
	token, _ := decoder.Token()
	switch token := token.(type) {
	case json.Number:
		if whole, err := strconv.Atoi(token.String()); err == nil {
			return node{value: whole}
		}
		fraction, _ := token.Float64() // a number that is too large becomes infinite, and cannot be written
		return node{value: fraction}
	case json.Delim:
		n := node{kind: list}
		if token == '{' {
			n.kind = mapping
		}
		for decoder.More() {
			var key string
			if n.kind == mapping {
				key = nextJSON(decoder).text()
			}
			n.children = append(n.children, nextJSON(decoder).named(key))
		}
		_, _ = decoder.Token() // the closing bracket
		return n
	}
	return node{value: token}
}

func writeJSON(document node) ([]byte, error) {
	compact, err := appendJSON(nil, document)
	if err != nil {
		return nil, errors.New("it has a value that JSON cannot express")
	}
	var out bytes.Buffer
	err = json.Indent(&out, append(compact, '\n'), "", "\t")
	return out.Bytes(), err
}

func appendJSON(out []byte, n node) (_ []byte, err error) {
	if n.kind == scalar {
		value, err := json.Marshal(n.value)
		return append(out, value...), err
	}
	brackets := "[]"
	if n.kind == mapping {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, entry := range n.entries() {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind == mapping {
			key, _ := json.Marshal(entry.key) // every string can be encoded
			out = append(append(out, key...), ':')
		}
		out, err = appendJSON(out, entry)
		if err != nil {
			return nil, err
		}
	}
	return append(out, brackets[1]), nil
}
