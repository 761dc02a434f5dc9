package e2e

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"testing"
)

// jsonSchema is the part of JSON Schema that the schema of the config uses.
type jsonSchema struct {
	Type                 []string
	Enum                 []any
	Pattern              string
	Required             []string
	Properties           map[string]*jsonSchema
	Items                *jsonSchema
	PropertyNames        *jsonSchema
	AdditionalProperties *jsonSchema
}

func readConfigSchema(t testing.TB) *jsonSchema {
	t.Helper()
	schema := &jsonSchema{}
	if err := json.Unmarshal(must(os.ReadFile("../../configs/fluxstrap.schema.json"))(t), schema); err != nil {
		t.Fatal(err)
	}
	return schema
}

// valueGenerator makes random values that a schema accepts.
type valueGenerator struct {
	testing.TB
	random *rand.Rand
	// words are used for strings, and for the keys of maps.
	words []string
	// better contains values that replace the generated ones, by dotted key such as sync.ignore.
	// The items of a list have the key of the list.
	better map[string][]any
}

func (g valueGenerator) value(key string, schema *jsonSchema) any {
	g.Helper()
	switch {
	case slices.Contains(schema.Type, "array"):
		items := make([]any, 1+g.random.IntN(2))
		for i := range items {
			items[i] = g.value(key, schema.Items)
		}
		return items
	case g.better[key] != nil:
		return pick(g.random, g.better[key]...)
	case schema.Enum != nil:
		return pick(g.random, schema.Enum...)
	case slices.Contains(schema.Type, "object"):
		return g.object(key, schema)
	case slices.Contains(schema.Type, "string"):
		return g.text(key, schema.Pattern)
	case slices.Contains(schema.Type, "boolean"):
		return pick(g.random, true, false)
	case slices.Contains(schema.Type, "integer"), slices.Contains(schema.Type, "number"):
		return pick(g.random, 1, 2, 10)
	}
	g.Fatalf("cannot generate a value for %s, whose type is %v", key, schema.Type)
	return nil
}

func (g valueGenerator) object(key string, schema *jsonSchema) map[string]any {
	g.Helper()
	object := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		if slices.Contains(schema.Required, name) || g.random.IntN(2) == 0 {
			object[name] = g.value(key+"."+name, schema.Properties[name])
		}
	}
	if schema.Properties != nil {
		return object
	}
	name := pick(g.random, g.words...)
	if schema.PropertyNames != nil {
		name = g.value(key+" keys", schema.PropertyNames).(string)
	}
	object[name] = g.value(key+".*", schema.AdditionalProperties)
	return object
}

func (g valueGenerator) text(key, pattern string) string {
	g.Helper()
	if pattern == "" {
		return pick(g.random, g.words...)
	}
	expression := regexp.MustCompile(pattern)
	candidates := slices.Concat(g.words, []string{"45s", "2m", "1h", "1Gi", "500m"})
	matching := slices.DeleteFunc(candidates, func(text string) bool { return !expression.MatchString(text) })
	if len(matching) == 0 {
		g.Fatalf("no known string matches the pattern %s of %s: add one", pattern, key)
	}
	return pick(g.random, matching...)
}
