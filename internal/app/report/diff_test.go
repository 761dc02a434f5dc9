package report

import (
	"strings"
	"testing"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/model"
)

func TestADiffShowsNoValueOfASecret(t *testing.T) {
	const start = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {same: one, "
	before, err := ssautils.ReadObject(strings.NewReader(start + "changes: two, leaves: three}}"))
	if err != nil {
		t.Fatal(err)
	}
	after, err := ssautils.ReadObject(strings.NewReader(start + "changes: four, comes: five}}"))
	if err != nil {
		t.Fatal(err)
	}
	diff := diffOf(model.Difference{Name: "Secret/a", Before: before, After: after}, newMasker())
	for _, line := range []string{"+  changes: '*** (changed)'", "+  comes: '***'", "-  leaves: '***'", "   same: '***'"} {
		if !strings.Contains(diff, "\n"+line) {
			t.Errorf("the diff lacks %q:\n%s", line, diff)
		}
	}
	added := diffOf(model.Difference{Name: "Secret/a", After: after}, newMasker())
	for _, value := range []string{"one", "two", "three", "four", "five"} {
		if strings.Contains(diff+added, value) {
			t.Errorf("%q is shown:\n%s\n%s", value, diff, added)
		}
	}
}

func TestADiffShowsNoLineOfALongValue(t *testing.T) {
	secrets := newMasker()
	object := func(password string) *unstructured.Unstructured {
		value := strings.Repeat("a=b\n", 9) + "password=" + password + "\n"
		secrets.Hide(secret.Value(value))
		return &unstructured.Unstructured{Object: map[string]any{"data": map[string]any{"env": value}}}
	}
	diff := diffOf(model.Difference{Before: object("hunter"), After: object("gatherer")}, secrets)
	if strings.Contains(diff, "password") || !strings.Contains(diff, "*** (changed)") {
		t.Errorf("got:\n%s", diff)
	}
}

func TestDiffsInASummaryStayTextAndFit(t *testing.T) {
	r := &Result{Comparison: &Comparison{Objects: []Difference{
		{Object: "ConfigMap/large", Action: model.Added, Diff: strings.Repeat("+a: b\n", 1000)},
		{Object: "ConfigMap/fenced", Action: model.Changed, Diff: "+a: |\n ````\n+</details>"},
	}}}
	got := r.markdownDiffs(1000)
	if !strings.Contains(got, "`````diff\n+a: |\n ````\n+</details>\n`````") || strings.Contains(got, "large") ||
		!strings.Contains(got, "no room for 1 more diff") {
		t.Errorf("got:\n%s", got)
	}
}
