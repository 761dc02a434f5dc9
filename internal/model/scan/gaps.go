package scan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Problem is one reason for which the API server rejects an object.
type Problem struct {
	// Field is a path such as spec.ports[0].name; empty if it is not known.
	Field string
	Text  string
}

// Gaps are the fields of an object whose values are not known, such as "spec.rules.host". They have no list indexes.
type Gaps []string

// Known returns the object without the values that are encrypted or come from a variable that cannot be read,
// and the fields that it has left out.
func (o Object) Known() (Object, Gaps) {
	if !o.Encrypted {
		return o, nil
	}
	var gaps Gaps
	fields := maps.Clone(o.Object)
	delete(fields, "sops")
	known, _ := gaps.strip("", fields).(map[string]any) // strip keeps the type of a value
	o.Unstructured = &unstructured.Unstructured{Object: known}
	return o, gaps
}

// strip returns a copy of a value without its placeholders, and adds their fields to the Gaps.
func (g *Gaps) strip(field string, value any) any {
	isHidden := func(value any) bool {
		text, _ := value.(string)
		return IsPlaceholder(text)
	}
	switch value := value.(type) {
	case map[string]any:
		known := map[string]any{}
		for key, item := range value {
			inner := strings.TrimPrefix(field+"."+key, ".")
			switch {
			case IsPlaceholder(key):
				*g = append(*g, field)
			case isHidden(item):
				*g = append(*g, inner)
			default:
				known[key] = g.strip(inner, item)
			}
		}
		return known
	case []any:
		known := []any{}
		for _, item := range value {
			if isHidden(item) {
				*g = append(*g, field)
			} else {
				known = append(known, g.strip(field, item))
			}
		}
		return known
	}
	return value
}

var listIndex = regexp.MustCompile(`\[[^\]]*\]`)

// Explain reports whether a problem may only come from a value that was left out: it is about that field,
// or it is about a parent and names the field, as in "spec.interval is required".
func (g Gaps) Explain(p Problem) bool {
	field := listIndex.ReplaceAllString(p.Field, "")
	return slices.ContainsFunc(g, func(gap string) bool {
		inner, isParent := strings.CutPrefix(gap, field+".")
		return gap == field || field == "" || isParent && !strings.Contains(inner, ".") && strings.Contains(p.Text, inner)
	})
}

// Overlap reports whether a field is not known as a whole: a gap is at that field, above it or below it.
func (g Gaps) Overlap(field string) bool {
	return slices.ContainsFunc(g, func(gap string) bool {
		a, b := keysOf(gap), keysOf(field)
		shared := min(len(a), len(b))
		return slices.Equal(a[:shared], b[:shared])
	})
}

// keysOf splits a path, in which a key may be written as a.key or as a[key]. It leaves out list indexes.
func keysOf(field string) []string {
	keys := strings.FieldsFunc(field, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	return slices.DeleteFunc(keys, func(key string) bool { return strings.Trim(key, "0123456789") == "" })
}
