package render

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// meaning reads a kustomization file with kustomize's parser, which is not the one that edits it.
// It returns how often the entry is listed, and all else that the file says.
func meaning(content []byte, e Entry) (listed int, rest string, err error) {
	var file map[string]any
	if err := yaml.UnmarshalStrict(content, &file); err != nil {
		return 0, "", err
	}
	var others []any
	for key, value := range file {
		if items, isList := value.([]any); strings.EqualFold(key, e.list) && (isList || value == nil) {
			if delete(file, key); others != nil {
				return 0, "", errors.New("the list is there twice, and kustomize takes one")
			}
			others = slices.DeleteFunc(append([]any{}, items...), func(item any) bool { return names(item, e.file) })
			listed = len(items) - len(others)
		}
	}
	return listed, fmt.Sprintf("%q %q", file, others), nil
}

func names(item any, file string) bool {
	fields, _ := item.(map[string]any)
	for key, value := range fields {
		if strings.EqualFold(key, "path") {
			item = value
		}
	}
	name, ok := item.(string)
	return ok && path.Clean(name) == file
}

// usual matches a file as people write it: keys, block lists and comments.
var usual = regexp.MustCompile(`^((\w+:( +K\w*)?| *- [\w./]+)?( +#[ -~]*)?\n|#[ -~]*\n)*$`)

// FuzzEdit holds that an edit adds or removes its entry, changes nothing else, and has nothing to do the second time.
func FuzzEdit(f *testing.F) {
	for _, seed := range []string{
		"", "# only a comment\n", "resources:   # ours\n    # why\n    - 'b'\n", "\ufeffkind: K\r\n\r\n# end", "resources: [b, ./a/]\n",
		`{"resources": ["b"], "patches": [{"path": "a"}]}`, "---\npatches:\n- patch: |-\n    a: b\n- path: a\n  target:\n    kind: K\n...\n",
		"resources:\n- a\n- b\n- ./a\n", "resources: &all\n- b\ncomponents: *all\n", "x: &a a\nresources:\n- *a\n", "<<: {resources: [b]}\n",
		"Resources:\n- b\n", "kind: K\n---\n# the end\nkind: L\n", "resources: [b]\n---\nkind: L\n", "---\n", "namePrefix: |\n  a",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, before []byte) {
		if bytes.Contains(before, []byte("!")) { // the YAML library drops a bare tag, as in `! 0`, when it reads a file
			return
		}
		for _, e := range []Entry{Resource("a"), {list: "patches", file: "a", target: "target:\n  kind: Deployment"}} {
			had, rest, invalid := meaning(before, e)
			for name, edit := range map[string]func([]byte) ([]byte, error){"add": e.AddTo, "remove": e.RemoveFrom} {
				after, err := edit(before)
				if err != nil || invalid != nil {
					continue
				}
				want := map[string]int{"add": max(had, 1)}[name]
				if has, kept, err := meaning(after, e); err != nil || has != want || kept != rest || e.In(after) != (want > 0) {
					t.Fatalf("%s: %q became %q, %v", name, before, after, err)
				}
				if had == want && !bytes.Equal(after, before) {
					t.Fatalf("%s had nothing to do, but %q became %q", name, before, after)
				}
				if name == "add" && usual.Match(before) && !insertedIn(before, after) {
					t.Fatalf("other bytes changed: %q became %q", before, after)
				}
				if again, err := edit(after); err != nil || !bytes.Equal(again, after) {
					t.Fatalf("%s twice: %q became %q, then %q, %v", name, before, after, again, err)
				}
				if strings.Contains(string(before), "\n---\nkind: ") && !strings.Contains(string(after), "kind:") {
					t.Fatalf("%s lost a document: %q became %q", name, before, after)
				}
			}
		}
	})
}

// insertedIn reports whether after is before with one piece put in.
func insertedIn(before, after []byte) bool {
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	return bytes.HasSuffix(after[same:], before[same:])
}
