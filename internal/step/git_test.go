package step

import (
	"slices"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

func TestWhichLaterCommitsTakeOursBack(t *testing.T) {
	const list = "c/kustomization.yaml"
	c := Commit{
		Base: new(
			gitrepo.Snapshot,
		).With(
			gitrepo.Edits{list: []byte("resources:\n- a\n"), "c/old.yaml": []byte("old")},
		),
		Edits: gitrepo.Edits{list: []byte("resources:\n- a\n- flux\n"), "c/new.yaml": []byte("new"), "c/old.yaml": nil},
	}
	for name, later := range map[string]struct {
		edits gitrepo.Edits
		want  []string
	}{
		"none":                        {},
		"another file":                {edits: gitrepo.Edits{"c/app.yaml": []byte("app")}},
		"another entry added":         {edits: gitrepo.Edits{list: []byte("resources:\n- a\n- flux\n- b\n")}},
		"another entry removed":       {edits: gitrepo.Edits{list: []byte("resources:\n- flux\n")}},
		"our entry removed":           {gitrepo.Edits{list: []byte("resources:\n- a\n- b\n")}, []string{list}},
		"our file changed":            {gitrepo.Edits{"c/new.yaml": []byte("newer")}, []string{"c/new.yaml"}},
		"our file deleted":            {gitrepo.Edits{"c/new.yaml": nil}, []string{"c/new.yaml"}},
		"the deleted file is present": {gitrepo.Edits{"c/old.yaml": []byte("old")}, []string{"c/old.yaml"}},
	} {
		if got := c.revertedIn(c.Files().With(later.edits)); !slices.Equal(got, later.want) {
			t.Errorf("%s: got %q, want %q", name, got, later.want)
		}
	}
}
