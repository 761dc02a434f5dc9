package render

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestEditing(t *testing.T) {
	for _, tt := range []struct{ before, added, removed string }{
		{"resources:   # ours\n    # why\n    - 'b'\n", "resources:   # ours\n    - a\n    # why\n    - 'b'\n", ""},
		{"\ufeffkind: K\r\n\r\n# end", "\ufeffkind: K\r\n\r\n# end\r\nresources:\r\n- a", ""},
		{"resources:\nkind:  K\n", "resources:\n- a\nkind:  K\n", "kind:  K\n"},
		{"kind:  K\nresources: # none yet\n", "kind:  K\nresources: # none yet\n- a\n", ""},
		{"# why\r\nresources: [b]\r\n", "# why\r\nresources: [a, b]\r\n", ""},
		{"kind: K\nresources: []\n", "kind: K\nresources:\n  - a\n", "kind: K\n"},
		{"kind: K\nresources: null\n", "kind: K\nresources:\n  - a\n", "kind: K\n"},
		{"\ufeffresources:\n- ./a/\nkind: K\n", "\ufeffresources:\n- ./a/\nkind: K\n", "\ufeffkind: K\n"},
		{"resources:\n\n# why\n- a\nkind:  K\n", "resources:\n\n# why\n- a\nkind:  K\n", "resources:\n\n# why\nkind:  K\n"},
	} {
		added, err := Resource("a").AddTo([]byte(tt.before))
		if err != nil || string(added) != tt.added {
			t.Errorf("adding to %q: got %q, %v", tt.before, added, err)
		}
		if got, err := Resource("a").RemoveFrom(added); err != nil || string(got) != cmp.Or(tt.removed, tt.before) {
			t.Errorf("removing from %q: got %q, %v", added, got, err)
		}
	}
	for _, bad := range []string{"- a\n", "resources: b\n", "resources: [\n"} {
		if got, err := Resource("a").AddTo([]byte(bad)); err == nil {
			t.Errorf("%q became %q", bad, got)
		}
	}
}

func TestAddThenRemoveIsTheIdentity(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	list := func(key, item string) string {
		item = strings.ReplaceAll("\n"+item, "\n", "\n"+pick("", "  ", "    "))
		return pick("", key+pick("", "  # note")+pick("", "\n", "\n# note")+item+pick("", item+" # note")+"\n")
	}
	targeted := Entry{list: "patches", file: "ours.yaml", target: "target:\n  kind: Deployment"}
	for range 500 {
		parts := []string{
			"kind:   Kustomization\n", pick("", "\n", "# note\n"),
			list("resources:", "- 'theirs'"), list("patches:", pick("- path: theirs", "- patch: |-\n    a: b")),
		}
		random.Shuffle(len(parts), reflect.Swapper(parts))
		text := strings.TrimSuffix(pick("", "\ufeff")+pick("", "---\n")+strings.Join(parts, ""), pick("", "\n"))
		before := []byte(strings.ReplaceAll(text, "\n", pick("\n", "\r\n")))
		for _, entry := range []Entry{Resource("ours.yaml"), Resource("1.10"), targeted} {
			added, addErr := entry.AddTo(before)
			after, err := entry.RemoveFrom(added)
			if addErr != nil || err != nil || !entry.In(added) || !slices.Equal(after, before) {
				t.Fatalf("%q became %q (%v), then %q (%v)", before, added, addErr, after, err)
			}
		}
	}
}
