package render

import (
	"reflect"
	"testing"
	"unicode/utf8"

	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// FuzzRecorded holds that a config's text stays that text, both in a patch and in the header that is read back.
func FuzzRecorded(f *testing.F) {
	for _, seed := range []string{"plain", "1.10", "a: b # c", "%s\n---\n\n", " lead\n\ttab\n", `"${X}" <&>`, "\x7f\u0085\ufffe"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) { // a config is YAML
			return
		}
		var patch struct{ Value string }
		if err := yaml.Unmarshal([]byte(manifest("{value: %s}", text)), &patch); err != nil || patch.Value != text {
			t.Errorf("in a patch: %q, %v", patch.Value, err)
		}

		want := config.Features{Tuning: map[string]config.Tuning{"helm-controller": {Args: []string{text}, Env: map[string]string{"A": text}}}}
		layout, empty := Layout{Path: ".", Namespace: "ns"}, &gitrepo.Snapshot{}
		folder := layout.Edit(empty)
		folder.Configure(Setup{Features: want}, true)
		edits, err := folder.Edits()
		check(t, err)
		if got, err := layout.Recorded(empty.With(edits)); err != nil || !reflect.DeepEqual(got.Features, want) {
			t.Errorf("in the header: %#v, %v", got.Tuning, err)
		}
		if _, err := Objects(empty.With(edits), layout.File("fluxstrap-controllers.yaml")); err != nil {
			t.Error(err)
		}
	})
}
