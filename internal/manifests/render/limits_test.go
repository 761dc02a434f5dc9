package render

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

func TestNestedAliasesAreRefusedByEveryReader(t *testing.T) {
	aliases := "{a0: &a0 x"
	for i := range 8 {
		aliases += fmt.Sprintf(", a%d: &a%[1]d [%s]", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	aliases += "}\n"
	layout := Layout{Path: "prod", Namespace: "flux-system"}
	edit := func(change func(*Folder)) func(*gitrepo.Snapshot) error {
		return func(head *gitrepo.Snapshot) error {
			folder := layout.Edit(head)
			change(folder)
			_, err := folder.Edits()
			return err
		}
	}
	readObjects := func(head *gitrepo.Snapshot) error {
		_, err := Objects(head, "a.yaml")
		return err
	}
	readHeaders := func(head *gitrepo.Snapshot) error {
		_, err := layout.Recorded(head)
		return err
	}
	for _, c := range []struct {
		file, content string
		read          func(*gitrepo.Snapshot) error
	}{
		{"a.yaml", aliases, readObjects},
		{"prod/flux-system/fluxstrap-size.yaml", recordPrefix + aliases, readHeaders},
		{"prod/kustomization.yaml", aliases, edit((*Folder).Link)},
		{"prod/kustomization.yaml", aliases, edit((*Folder).RemoveAll)},
		{"prod/flux-system/extra.yaml", aliases, edit((*Folder).Complete)},
	} {
		err := c.read(new(gitrepo.Snapshot).With(gitrepo.Edits{c.file: []byte(c.content)}))
		if !errors.Is(err, flux.ErrLimit) || !strings.Contains(err.Error(), c.file) {
			t.Errorf("%s: got %v", c.file, err)
		}
	}
}
