package flux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"
)

// nestedAliases returns YAML in which each level refers nine times to the level before it.
func nestedAliases(levels int) string {
	text := "a0: &a0 x\n"
	for i := range levels {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	return text
}

func inUTF16(text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return string(data)
}

func nestedLists(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func numbers(count int) string { return "[" + strings.Repeat("1,", count) + "]\n" }

func TestYAMLPastALimitIsRefused(t *testing.T) {
	longValue := "a: &a " + strings.Repeat("x", 1<<20) + "\n"
	for name, c := range map[string]struct{ text, want string }{
		"nested aliases":        {nestedAliases(8), "aliases expand"},
		"after a duplicate key": {"k: 1\nk: 2\n" + nestedAliases(8), "aliases expand"},
		"after a syntax error":  {"a: &b [*\n---\n" + nestedAliases(8), "aliases expand"},
		"with Windows line ends": {
			strings.ReplaceAll("a: b\n---\n"+nestedAliases(8), "\n", "\r\n"), "aliases expand",
		},
		"in UTF-16":                {inUTF16(nestedAliases(8)), "aliases expand"},
		"spread over documents":    {strings.Repeat(nestedAliases(4)+"---\n", 1000), "aliases expand"},
		"aliases of a long value":  {longValue + "b: [" + strings.Repeat("*a,", 17) + "]", "aliases expand"},
		"an alias inside itself":   {"a: &a [*a]\n#" + strings.Repeat("x", 1000), "levels deep"},
		"a merge of itself":        {"a: &a {<<: *a}", "aliases expand"},
		"nested brackets":          {nestedLists(maxDepth + 1), "levels deep"},
		"nested block lists":       {strings.Repeat("- ", maxDepth) + "x", "levels deep"},
		"a long list":              {numbers(maxDocumentValues), "more than 500000 values"},
		"a list too long to count": {numbers(10_000_000), "which separate values"},
		"keys with no values":      {"{" + strings.Repeat("a,", maxDocumentValues/2) + "}", "more than 500000 values"},
		"a list that aliases repeat": {
			"a: &a " + numbers(100_000) + "b: [*a, *a, *a, *a, *a]", "more than 500000 values",
		},
		"too many documents": {strings.Repeat("---\nkind: A\n", MaxObjects+1), "more than 100000 objects"},
		"too many items in a List": {
			"items:\n" + strings.Repeat("- kind: A\n", MaxObjects+1), "more than 100000 objects",
		},
	} {
		_, err := CheckYAML("apps/a.yaml", []byte(c.text))
		if !errors.Is(err, ErrLimit) {
			t.Errorf("%s: got %v", name, err)
		} else if !strings.HasPrefix(err.Error(), "apps/a.yaml ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want the file's name and %q", name, err, c.want)
		}
	}
	_, err := CheckYAML("apps/a.yaml", make([]byte, MaxFileSize+1))
	if !errors.Is(err, ErrLimit) || !strings.Contains(err.Error(), "larger than 128 MiB") {
		t.Errorf("a file that is too large: got %v", err)
	}
}

const crdProperty = `          name:
            description: Matches *.example.com, if a && b.
            type: string
`

func TestLargeButOrdinaryYAMLIsAccepted(t *testing.T) {
	const withAnchors = "---\nlabels: &labels {app: shop, tier: web}\nselector: *labels\npod: {<<: *labels, a: b}\n"
	crd := "---\nkind: CustomResourceDefinition\nspec:\n" + strings.Repeat(crdProperty, 10_000)
	for name, c := range map[string]struct {
		text    string
		objects int
	}{
		"20,000 objects with anchors": {strings.Repeat(withAnchors, 20_000), 20_000},
		"a List of 20,000 objects":    {"items:\n" + strings.Repeat("- kind: A\n", 20_000), 20_000},
		"40 MiB of CRDs":              {strings.Repeat(crd, 45), 45},
		"the most objects":            {strings.Repeat("---\nkind: A\n", MaxObjects), MaxObjects},
		"a ConfigMap full of commas":  {"data:\n  table: |\n    " + strings.Repeat(",", 1<<20-100), 1},
		"the deepest nesting":         {nestedLists(maxDepth), 1},
		"two levels of aliases":       {nestedAliases(2), 1},
		"a script that is not YAML":   {"ls *.go &>/dev/null &wait\n\t: [", 1},
	} {
		objects, err := CheckYAML("a.yaml", []byte(c.text))
		if err != nil || objects != c.objects {
			t.Errorf("%s: got %d objects and the error %v, want %d objects", name, objects, err, c.objects)
		}
	}
}

func TestTheValuesOfAllFilesCountTogether(t *testing.T) {
	budget := YAMLBudget{values: maxValues - 1000}
	for i, c := range []struct {
		text    string
		refused bool
	}{{numbers(400), false}, {"# " + numbers(5000), false}, {numbers(400), false}, {numbers(400), true}} {
		if _, err := budget.Check("a.yaml", []byte(c.text)); errors.Is(err, ErrLimit) != c.refused {
			t.Errorf("file %d: got %v", i, err)
		}
	}
}

func TestADocumentWithNoAnchorIsNotParsed(t *testing.T) {
	if mayExceedLimits([]byte(strings.Repeat(crdProperty, 1000))) {
		t.Error("an ordinary CRD would be parsed twice")
	}
}

func BenchmarkCheckYAML(b *testing.B) {
	data := []byte(strings.Repeat(crdProperty, 10_000))
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := CheckYAML("a.yaml", data); err != nil {
			b.Fatal(err)
		}
	}
}
