package preflight

import (
	"os"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

func TestWhatStopsANewAgeKey(t *testing.T) {
	read := func(name string) string {
		content, err := os.ReadFile("../base/sops/testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	const decrypts = "decryption: {provider: sops, secretRef: {name: sops-age}}"
	key, encrypted := read("test.agekey"), read("secret.yaml")
	ours, theirs := sops.AgeKeys([]byte(key))[0].ID, "age1"+strings.Repeat("q", 58)
	forTheirs := strings.ReplaceAll(encrypted, ours, theirs)
	neighbour := func(own string) func(*world) {
		return func(w *world) {
			sync := strings.ReplaceAll(w.File(fixture.Folder+"gotk-sync.yaml"), path, "clusters/other")
			w.Commit(files{
				"clusters/other/flux-system/gotk-sync.yaml": sync, "own/a.yaml": own,
				"clusters/other/apps.yaml": fixture.Child("own", "own", decrypts) + fixture.Child("apps", "apps", decrypts),
			})
		}
	}
	const secret = "Secret/flux-system/sops-age"
	for name, c := range map[string]struct {
		change func(*world)
		want   string
	}{
		"nothing": {both(), ""},
		"a Kustomization for another cluster": {
			synced(files{path + "/edge.yaml": fixture.Child("edge", "edge", decrypts, "kubeConfig: {secretRef: {name: edge}}")}),
			"flux-system/edge, whose files",
		},
		"an ExternalSecret in Git": {
			commit(files{path + "/key.yaml": fixture.Manifest("external-secrets.io/v1", "ExternalSecret", "flux-system/sops-age", "")}),
			"comes from " + path + "/key.yaml",
		},
		"another controller": {
			patch(secret, "", "metadata: {ownerReferences: [{kind: Vault, name: keys, controller: true}]}"), "comes from Vault keys",
		},
		"a file that a formatter has changed": {
			commit(files{"apps/a.yaml": encrypted, "apps/b.yaml": strings.NewReplacer("mac: ENC", "mac:  ENC", "name: ", "name: b").Replace(encrypted)}),
			"apps/b.yaml, which is not formatted",
		},
		"a neighbour with the same key and another": {neighbour(forTheirs), "clusters/other seems to use the same key"},
	} {
		t.Run(name, func(t *testing.T) {
			w := fixture.New(t)
			w.Install(minimal)
			w.Apply(fixture.Secret("sops-age", "a.agekey", key))
			synced(files{path + "/apps.yaml": fixture.Child("apps", "apps", decrypts), "apps/a.yaml": encrypted})(w)
			c.change(w)
			w.Config.AgeKeyFile = "new.agekey"
			p, err := plan.ForRekey(t.Context(), w.Config, w.State, w.Server())
			if err != nil {
				t.Fatal(err)
			}
			var got string
			for _, f := range p.Findings {
				if f.ID == finding.RotateSOPS && f.Status == finding.Fail {
					got += f.Summary + strings.Join(f.Details, "\n")
				}
			}
			if !strings.Contains(got, c.want) || (p.Rekey == nil) != (c.want != "") {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
