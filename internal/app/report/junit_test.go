package report

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// element is any XML element, so that the tests read a report as another program would.
type element struct {
	XMLName  xml.Name
	Attrs    []xml.Attr `xml:",any,attr"`
	Children []element  `xml:",any"`
	Text     string     `xml:",chardata"`
}

func (e element) attr(name string) string {
	for _, a := range e.Attrs {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// readJUnit checks the counts of a report, and returns it with a line for each case: "class/name verdict".
func readJUnit(t *testing.T, document string) (root element, cases []string) {
	t.Helper()
	if err := xml.Unmarshal([]byte(document), &root); err != nil || !strings.HasPrefix(document, xml.Header+"<testsuites") || !strings.HasSuffix(document, "</testsuites>\n") {
		t.Fatalf("not one report (%v):\n%s", err, document)
	}
	counted := func(e element, cases []string) {
		for attr, verdict := range map[string]string{"tests": "", "failures": " failure", "errors": " error", "skipped": " skipped"} {
			if n := len(slices.DeleteFunc(slices.Clone(cases), func(c string) bool { return !strings.HasSuffix(c, verdict) })); e.attr(attr) != fmt.Sprint(n) {
				t.Errorf("%s counts %s %s, and holds %d", e.attr("name"), e.attr(attr), attr, n)
			}
		}
	}
	for _, suite := range root.Children {
		for _, c := range suite.Children {
			verdict := "pass"
			if len(c.Children) > 0 && c.Children[0].XMLName.Local != "system-out" {
				verdict = c.Children[0].XMLName.Local
			}
			cases = append(cases, c.attr("classname")+"/"+c.attr("name")+" "+verdict)
		}
		counted(suite, cases[len(cases)-len(suite.Children):])
	}
	counted(root, cases)
	return root, cases
}

func junitPrinter(out *strings.Builder) *Printer {
	return New(Streams{Out: out, Err: &strings.Builder{}}, "install", config.Run{Output: config.JUnit})
}

func TestJUnitIsGreenOnlyForARunThatIsDone(t *testing.T) {
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	for _, run := range []struct {
		ctx  context.Context
		err  error
		want string
	}{
		{t.Context(), nil, "pass"},
		{t.Context(), errors.New("x"), "error"},
		{t.Context(), config.Errorf("x"), "error"},
		{t.Context(), ErrDeclined, "failure"},
		{t.Context(), &finding.NotSyncing{Cause: finding.SyncFetch.Warnf("x")}, "failure"},
		{t.Context(), &finding.Waiting{For: "a merge"}, "skipped"},
		{t.Context(), ErrChanges, "failure"},
		{interrupted, context.Canceled, "error"},
	} {
		var out strings.Builder
		junitPrinter(&out).Finish(run.ctx, run.err)
		if _, cases := readJUnit(t, out.String()); cases[len(cases)-1] != "fluxstrap.outcome/install "+run.want {
			t.Errorf("%v: got %q, want %s", run.err, cases, run.want)
		}
	}
}

func TestJUnitOfAFleet(t *testing.T) {
	var out strings.Builder
	fleet := junitPrinter(&out)
	edge, eu, us := fleet.Member("edge", 1), fleet.Member("eu", 1), fleet.Member("us", 2)
	edge.Findings(finding.List{finding.CapacityFit.Passf("fits"), finding.SyncTree.Warnf("slow"), finding.SyncFetch.Unknownf("not seen")})
	edge.Probe(verify.Result{Kind: config.CommitProbe, Hops: diagnose.Timings{{Name: "fetch", Seconds: 1.5}, {Name: "apply"}, {Name: "fetch"}}}, true)
	edge.End(t.Context(), nil)
	eu.Tree(diagnose.Diagnosis{Tree: diagnose.Tree{{Kind: "Kustomization", Name: "root", Health: diagnose.Healthy, Dependents: diagnose.Tree{
		{Kind: "Kustomization", Name: "infra", Health: diagnose.Failed}, {Kind: "HelmRelease", Name: "web", Health: diagnose.Waiting},
	}}}})
	eu.End(t.Context(), &finding.NotSyncing{Cause: finding.SyncTree.Failf("infra fails")})
	us.End(t.Context(), ErrSkipped)
	fleet.Finish(t.Context(), ErrMembers)

	root, got := readJUnit(t, out.String())
	want := []string{
		"fluxstrap.outcome/install failure",
		"edge.checks/capacity.fit pass", "edge.checks/sync.tree pass", "edge.checks/sync.fetch skipped",
		"edge.probe/fetch pass", "edge.probe/apply pass", "edge.probe/fetch (2) pass", "edge.outcome/install pass",
		"eu.checks/sync.tree failure", "eu.tree/Kustomization root pass", "eu.tree/Kustomization infra failure", "eu.tree/HelmRelease web skipped", "eu.outcome/install failure",
		"us.outcome/install skipped",
	}
	if !slices.Equal(got, want) || len(root.Children) != 4 || root.Children[1].Children[3].attr("time") != "1.500" {
		t.Errorf("got %q from\n%s", got, &out)
	}
}

func TestJUnitKeepsTextAsText(t *testing.T) {
	const hostile = `"/></failure><x a='&amp;'>]]><!-- ##[error]`
	var out strings.Builder
	p := junitPrinter(&out)
	p.Target(Target{Context: hostile})
	p.Finish(t.Context(), finding.Refuse(finding.SyncFetch.Failf("%s", hostile).With("\x00\uffff").Fixf("%s", hostile)))

	root, _ := readJUnit(t, out.String())
	suite := root.Children[0]
	failure := suite.Children[0].Children[0]
	if suite.attr("name") != hostile || failure.attr("message") != hostile || failure.Text != hostile+"\n \ufffd\nFix: "+hostile {
		t.Errorf("got %q from\n%s", failure.Text, &out)
	}
}
