package config

import (
	"cmp"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// key is one key of a struct in the file.
type key struct {
	name     string
	help     string
	choices  []string
	required bool
	reflect.StructField
}

func keysOf(t reflect.Type) []key {
	var keys []key
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" {
			keys = append(keys,
				key{name, field.Tag.Get("help"), choices(field.Tag.Get("choices")), field.Tag.Get("required") != "", field})
		}
	}
	return keys
}

func names(keys []key) []string {
	all := make([]string, len(keys))
	for i, k := range keys {
		all[i] = k.name
	}
	return all
}

// walker goes through a feature's nodes beside its type. It finds unknown keys
// and wrong values, and notes each value's line under its dotted path.
type walker struct {
	*Config
	problems []error
}

func (w *walker) rejectf(node *yaml.Node, path, format string, args ...any) {
	w.problems = append(w.problems, fmt.Errorf("%s:%d: %s: %s", w.File, node.Line, path, fmt.Sprintf(format, args...)))
}

// walk checks a node, and may bring it into its plain form. The choices are a scalar's values, or a map's keys.
func (w *walker) walk(node *yaml.Node, t reflect.Type, path string, choices []string) {
	w.origins[path] = origin{fromFile, fmt.Sprintf("%s:%d: %s", w.File, node.Line, path)}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if node.Tag == "!!str" && (t.Kind() == reflect.Int || t.Kind() == reflect.Bool) {
		node.Style, node.Tag = 0, "" // templates quote every value
	}
	switch kind := t.Kind(); {
	case node.Tag == "!!null":
	case node.Kind == yaml.MappingNode && kind == reflect.Struct:
		w.walkStruct(node, keysOf(t), path)
	case node.Kind == yaml.MappingNode && kind == reflect.Map:
		for name, value := range pairs(node) {
			w.walk(name, t.Key(), path, choices)
			w.walk(value, t.Elem(), path+"."+name.Value, nil)
		}
	case node.Kind == yaml.ScalarNode && kind == reflect.Slice && t.Elem().Kind() == reflect.String:
		*node = yaml.Node{Kind: yaml.SequenceNode, Line: node.Line, Content: []*yaml.Node{new(*node)}}
		fallthrough
	case node.Kind == yaml.SequenceNode && kind == reflect.Slice:
		for i, item := range node.Content {
			w.walk(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i), nil)
		}
	case node.Decode(reflect.New(t).Interface()) != nil:
		w.rejectf(node, path, "expected %s", describe(t))
	case strings.ContainsFunc(node.Value, unprintable):
		w.rejectf(node, path, "contains a control character")
	case choices != nil && node.Kind == yaml.ScalarNode:
		if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, node.Value) }); i >= 0 {
			node.Value = choices[i]
		} else {
			w.rejectf(node, path, "%q is not one of %s%s", node.Value, strings.Join(choices, ", "),
				DidYouMean(node.Value, choices))
		}
	}
}

// unprintable includes what YAML takes for a line break: a feature's text is repeated in a comment.
func unprintable(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.In(r, unicode.Zl, unicode.Zp))
}

func (w *walker) walkStruct(node *yaml.Node, keys []key, path string) {
	seen := map[string]bool{}
	for name, value := range pairs(node) {
		switch i := slices.Index(names(keys), name.Value); {
		case i < 0:
			w.rejectf(name, path, "unknown key %q%s", name.Value,
				cmp.Or(DidYouMean(name.Value, names(keys)), "; the keys here are "+strings.Join(names(keys), ", ")))
			seen[Nearest(name.Value, names(keys))] = true
		case seen[name.Value]:
			w.rejectf(name, path, "%s is set twice", name.Value)
		default:
			seen[name.Value] = value.Tag != "!!null"
			w.walk(value, keys[i].Type, path+"."+name.Value, keys[i].choices)
		}
	}
	for _, k := range keys {
		if k.required && !seen[k.name] {
			w.rejectf(node, path, "%s is missing: %s", k.name, k.help)
		}
	}
}

func pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(name, value *yaml.Node) bool) {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

// readFeature sets one of the Features, if it is free of problems.
func (c *Config) readFeature(k key, name, value *yaml.Node) []error {
	w := walker{Config: c}
	if _, twice := c.origins[k.name]; twice {
		w.rejectf(name, k.name, "is set twice")
	}
	if w.walk(value, k.Type, k.name, k.choices); w.problems != nil {
		return w.problems
	}
	field := reflect.ValueOf(&c.Features).Elem().FieldByIndex(k.Index)
	if err := value.Decode(field.Addr().Interface()); err != nil {
		w.rejectf(name, k.name, "%v", err)
	}
	if field.Kind() != reflect.Pointer && field.Kind() != reflect.Bool && field.Len() == 0 { // `shards: []` is off
		field.SetZero()
	}
	return w.problems
}
