package sops_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/sops"
)

// A writer makes random files, of the kind that people give to SOPS.
type writer struct {
	*rand.Rand
	keys int
}

func pick[T any](w *writer, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *writer) file(format sops.Format) []byte {
	switch format {
	case sops.YAML:
		return []byte(w.repeat(1, 2, func() string { return "---\n" + w.yamlMapping("", 0) + w.comments("", "#") }))
	case sops.JSON:
		return []byte(w.jsonObject(0))
	case sops.Dotenv:
		return []byte(w.assignments("=", "#"))
	case sops.INI:
		section := func() string {
			return w.comments("", ";") + "[" + w.key() + "]\n" + w.assignments(" = ", pick(w, "#", ";"))
		}
		return []byte(w.repeat(0, 1, func() string { return w.assignments("=", ";") }) + w.repeat(1, 3, section))
	}
	content := make([]byte, 1+w.IntN(200))
	for i := range content {
		content[i] = byte(w.Uint32())
	}
	return content
}

func (w *writer) repeat(least, most int, part func() string) (text string) {
	for range least + w.IntN(most-least+1) {
		text += part()
	}
	return text
}

// key returns a new key. Keys come in no alphabetical order, and some match the rules for what is encrypted.
func (w *writer) key() string {
	w.keys++
	return fmt.Sprintf(pick(w, "z%d", "a%d", "data%d", "tls%d.crt", "k%d_unencrypted", "k%d_secret", "ключ%d"), w.keys)
}

func (w *writer) text() string {
	return pick(w, "plain", "", "on", "no", "true", "null", "~", "007", "1e3", "0x1F", "1:30", "2026-01-02", " padded ",
		"a: b", "a # b", "a;b", "<a&b>", `it's "quoted"`, `back\nslash`, "`tick`", "- item", "пароль 🔑", "${VAR}", "a=b",
		"two\nlines", "block\n  indented\n", "tab\there", "bell\a", strings.Repeat("long words ", 20))
}

// jsonScalar is valid YAML too.
func (w *writer) jsonScalar() string {
	if w.IntN(3) == 0 {
		return pick(w, "0", "-12", "9007199254740993", "1.0", "2.50", "1e21", "1e-7", "true", "false", "null", "[]", "{}")
	}
	quoted, _ := json.Marshal(w.text())
	return string(quoted)
}

func (w *writer) comments(indent, sign string) string {
	if w.IntN(3) > 0 {
		return ""
	}
	return w.repeat(1, 2, func() string {
		return indent + sign + pick(w, " a note", "tight", " sops:mark", " key: value") + pick(w, "\n", "\n", "\n\n")
	})
}

func (w *writer) assignments(equals, sign string) string {
	return w.repeat(1, 4, func() string {
		return w.comments("", sign) + w.key() + equals + strings.ReplaceAll(w.text(), "\n", `\n`) + "\n"
	}) + w.comments("", sign)
}

func (w *writer) jsonObject(depth int) string {
	members := w.repeat(1, 4, func() string { return fmt.Sprintf(",%q: %s", w.key(), w.jsonValue(depth+1)) })
	return "{" + members[1:] + "}"
}

func (w *writer) jsonValue(depth int) string {
	switch w.IntN(4 + 3*depth) {
	case 0:
		return w.jsonObject(depth)
	case 1:
		return "[" + w.repeat(1, 3, func() string { return "," + w.jsonValue(depth+1) })[1:] + "]"
	}
	return w.jsonScalar()
}

func (w *writer) yamlMapping(indent string, depth int) string {
	return w.repeat(1, 4, func() string {
		entry := w.comments(indent, "#") + indent + w.key() + ":"
		if w.IntN(12) == 0 {
			anchor := fmt.Sprint("anchor", w.keys)
			return entry + " &" + anchor + w.yamlValue(indent, depth+1) + indent + w.key() + ": *" + anchor + "\n"
		}
		return entry + w.yamlValue(indent, depth+1)
	})
}

// yamlValue returns what follows a key's colon or an item's dash.
func (w *writer) yamlValue(indent string, depth int) string {
	endOfLine := pick(w, "\n", "\n", "\n", " # beside\n", " # sops:mark\n")
	indent += "  "
	switch w.IntN(4 + 3*depth) {
	case 0:
		return endOfLine + w.yamlMapping(indent, depth) + w.comments(indent, "#")
	case 1:
		item := func() string { return w.comments(indent, "#") + indent + "-" + w.yamlValue(indent, depth+1) }
		return endOfLine + w.repeat(1, 3, item) + w.comments(indent, "#")
	case 2:
		return " " + pick(w, "|", ">", "|-") + endOfLine + indent + "first\n" + indent + "second\n"
	case 3:
		return " " + pick(w, "word", "yes", "0o17", "2026-01-02", "2026-01-02T03:04:05.5+01:00", "!!binary /w==") + endOfLine
	}
	return " " + w.jsonValue(depth+1) + endOfLine
}
