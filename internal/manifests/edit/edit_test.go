package edit_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/manifests/edit"
)

func TestAFieldIsSetAndAllElseStays(t *testing.T) {
	prune := edit.Field{Path: []string{"spec", "prune"}, Value: "false"}
	note := edit.Field{Path: []string{"metadata", "annotations", "a/b"}, Value: "c"}
	item := edit.Field{Path: []string{"spec", "list"}, Value: "- text: |\n    a\n", Append: true}
	for name, c := range map[string]struct {
		field         edit.Field
		before, after string
	}{
		"a value":          {prune, "spec:\n  prune:   true # why\n", "spec:\n  prune:   false # why\n"},
		"a quoted value":   {prune, "spec: {é: é, prune: 'true'}", "spec: {é: é, prune: false}"},
		"a new key":        {prune, "spec:\n    a:\n    - b\n\n# next\nz: 1\n", "spec:\n    a:\n    - b\n    prune: false\n\n# next\nz: 1\n"},
		"after a text":     {prune, "spec:\n  a: |\n    # b\n---\nz: 1\n", "spec:\n  a: |\n    # b\n  prune: false\n---\nz: 1\n"},
		"new parents":      {note, "metadata:\n  name: a\n", "metadata:\n  name: a\n  annotations:\n    a/b: c\n"},
		"an empty parent":  {note, "metadata:\n  annotations:\n  name: a\n", "metadata:\n  annotations:\n    a/b: c\n  name: a\n"},
		"empty braces":     {note, "metadata:\n  annotations: {}\n", "metadata:\n  annotations: {a/b: c}\n"},
		"braces":           {note, "metadata: { name: a }\n", "metadata: { annotations: {a/b: c}, name: a }\n"},
		"saved on Windows": {prune, "\ufeffspec:\r\n  a: b", "\ufeffspec:\r\n  a: b\r\n  prune: false"},
		"a new list":       {item, "spec:\n  a: b\n", "spec:\n  a: b\n  list:\n    - text: |\n        a\n"},
		"a list":           {item, "spec:\n  list:\n  - b\n  z: 1\n", "spec:\n  list:\n  - b\n  - text: |\n      a\n  z: 1\n"},
		"brackets":         {item, "spec: {list: [[b], ']']}", "spec: {list: [[b], ']', {text: \"a\\n\"}]}"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := c.field.Apply([]byte(c.before), 1)
			if err != nil || string(got) != c.after {
				t.Errorf("got %q, %v; want %q", got, err, c.after)
			}
		})
	}
}

func TestWhatCannotBeEditedSafely(t *testing.T) {
	prune := edit.Field{Path: []string{"spec", "prune"}, Value: "false"}
	for text, want := range map[string]error{
		"a: &shared {b: c}\nspec: *shared\n": edit.ErrLayout,
		"spec: &shared {b: c}\na: *shared\n": edit.ErrLayout,
		"spec: text\n":                       edit.ErrLayout,
		"spec: {a: b}\nsops: {mac: a}\n":     edit.ErrEncrypted,
	} {
		if got, err := prune.Apply([]byte(text), 1); !errors.Is(err, want) {
			t.Errorf("%q: got %q, %v; want %v", text, got, err, want)
		}
	}
}

func TestGitTakesThePatch(t *testing.T) {
	const before, after = "a: b\r\nc: d", "a: b\r\nc: d\r\ne: f"
	for _, name := range []string{"a.yaml", "my apps/é \"1\".yaml"} {
		dir := t.TempDir()
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(before), 0o600)); err != nil {
			t.Fatal(err)
		}
		git := exec.CommandContext(t.Context(), "git", "apply")
		git.Dir, git.Stdin = dir, strings.NewReader(edit.Patch(name, []byte(before), []byte(after)))
		out, err := git.CombinedOutput()
		if got, _ := os.ReadFile(file); err != nil || string(got) != after {
			t.Errorf("%s: got %q, %v: %s", name, got, err, out)
		}
	}
}
