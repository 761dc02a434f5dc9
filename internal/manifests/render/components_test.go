package render

import (
	"strings"
	"testing"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
)

func TestAnOlderGeneratorsFileIsNoManualEdit(t *testing.T) {
	deployment := func(labels, address string) string {
		return "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a, namespace: gitops}\nspec:\n  template:\n" +
			"    metadata: {labels: {app: a" + labels + "}}\n" +
			"    spec: {containers: [{args: ['--events-addr=http://events." + address + ".svc']}]}\n"
	}
	generated := deployment(", app.kubernetes.io/part-of: flux", "$(RUNTIME_NAMESPACE)")
	for inGit, isEdited := range map[string]bool{
		deployment("", "gitops"):            false,
		deployment("", "other"):             true,
		deployment(", team: ops", "gitops"): true,
	} {
		objects, err := ssautils.ReadObjects(strings.NewReader(inGit))
		if err != nil {
			t.Fatal(err)
		}
		if diff, err := HandEdits(generated, objects); err != nil || (diff != "") != isEdited {
			t.Errorf("got %v and the diff %q for:\n%s", err, diff, inGit)
		}
	}
}
