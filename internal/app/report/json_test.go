package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// fieldsOf returns the path of each JSON field below a type, such as plan.git[].action.
// A type that was met before, as a cluster's Result was, is not gone into again.
func fieldsOf(t reflect.Type, path string, met map[reflect.Type]bool) (paths []string) {
	switch t.Kind() {
	case reflect.Pointer:
		return fieldsOf(t.Elem(), path, met)
	case reflect.Slice:
		return fieldsOf(t.Elem(), path+"[]", met)
	case reflect.Struct:
		if met[t] {
			return nil
		}
		met[t] = true
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() && name != "-" {
				name = strings.TrimPrefix(path+"."+name, ".")
				paths = append(append(paths, name), fieldsOf(field.Type, name, met)...)
			}
		}
	}
	return paths
}

func resultFields() []string {
	return fieldsOf(reflect.TypeFor[Result](), "", map[reflect.Type]bool{})
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

// docsTable returns the rows under a heading of docs/ci.md, as cells.
func docsTable(t *testing.T, heading string) (rows [][]string) {
	_, section, _ := strings.Cut(contentOf(t, "../../../docs/ci.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for line := range strings.Lines(section) {
		if strings.HasPrefix(line, "| ") {
			rows = append(rows, strings.Split(line, "|")[1:])
		}
	}
	return rows
}

func TestTheDocsListEveryField(t *testing.T) {
	var listed []string
	for _, row := range docsTable(t, "JSON") {
		parent := "" // a name that starts with a dot stands beside the one before it
		for _, match := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(row[0], -1) {
			name := match[1]
			if strings.HasPrefix(name, ".") {
				name = parent + name
			}
			listed, parent = append(listed, name), name[:max(strings.LastIndex(name, "."), 0)]
		}
	}
	if missing, extra := without(resultFields(), listed), without(listed, resultFields()); len(missing)+len(extra) > 0 {
		t.Errorf("docs/ci.md lacks %q, and lists %q, which Result does not have", missing, extra)
	}
}

func TestTheDocsListEveryOutcome(t *testing.T) {
	for _, outcome := range byGravity() {
		if !slices.ContainsFunc(docsTable(t, "Exit codes"), func(row []string) bool { return row[1] == " `"+string(outcome)+"` " }) {
			t.Errorf("docs/ci.md lacks the outcome %s", outcome)
		}
	}
}

// The golden document holds every field that was ever published. Add to it; never change what it has.
func TestThePublishedFieldsStay(t *testing.T) {
	golden := contentOf(t, "testdata/result.json")
	decoder := json.NewDecoder(strings.NewReader(golden))
	decoder.DisallowUnknownFields()
	var result Result
	if err := decoder.Decode(&result); err != nil {
		t.Fatalf("a field was renamed, removed or given another type: %v", err)
	}
	var out strings.Builder
	New(Streams{Out: &out}, "install", config.Run{}).encode(&result)
	var compact [2]bytes.Buffer
	if err := errors.Join(json.Compact(&compact[0], []byte(golden)), json.Compact(&compact[1], []byte(out.String()))); err != nil || compact[0].String() != compact[1].String() {
		t.Errorf("the document has changed (%v):\n%s", err, &out)
	}
	for _, field := range resultFields() {
		if name := field[strings.LastIndex(field, ".")+1:]; !strings.Contains(golden, `"`+name+`":`) {
			t.Errorf("testdata/result.json lacks %s", field)
		}
	}
}
