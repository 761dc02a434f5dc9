package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
}

// junitCase has passed if it has no Failure, Error or Skipped.
type junitCase struct {
	Class   string     `xml:"classname,attr"`
	Name    string     `xml:"name,attr"`
	Seconds string     `xml:"time,attr,omitempty"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (n *junitCounts) count(c junitCase) {
	n.Tests++
	switch {
	case c.Failure != nil:
		n.Failures++
	case c.Error != nil:
		n.Errors++
	case c.Skipped != nil:
		n.Skipped++
	}
}

// junit renders a result as one XML document: a suite for the run, and one for each cluster of a fleet.
func (r *Result) junit() string {
	report := junitReport{Name: "fluxstrap " + r.Command}
	for _, run := range r.runs() {
		suite := junitSuite{Name: run.Cluster, Cases: run.junitCases()}
		if suite.Name == "" {
			suite.Name = cmp.Or(cmp.Or(run.Target, &Target{}).Context, "fluxstrap")
		}
		seen := map[[2]string]int{}
		for i := range suite.Cases {
			c := &suite.Cases[i]
			c.Class = suite.Name + "." + c.Class
			// Readers know a case by its class and name, and show one of two that share them.
			key := [2]string{c.Class, c.Name}
			if seen[key]++; seen[key] > 1 {
				c.Name += fmt.Sprintf(" (%d)", seen[key])
			}
			suite.count(*c)
			report.count(*c)
		}
		report.Suites = append(report.Suites, suite)
	}
	document, _ := xml.MarshalIndent(report, "", "  ") // our types always encode
	return xml.Header + strings.ReplaceAll(string(document), oldCommand, "##&#91;") + "\n"
}

// runs returns a result, and then those of its clusters.
func (r *Result) runs() []*Result { return append([]*Result{r}, r.Clusters...) }

func (r *Result) junitCases() (cases []junitCase) {
	for _, f := range r.Findings {
		cases = append(cases, findingCase(f))
	}
	if r.Probe != nil {
		for _, hop := range r.Probe.Hops { // those that it got through; a finding names where it stopped
			cases = append(cases, junitCase{Class: "probe", Name: hop.Name, Seconds: fmt.Sprintf("%.3f", hop.Seconds)})
		}
	}
	for _, node := range r.Tree.All() {
		cases = append(cases, nodeCase(node))
	}
	return append(cases, r.outcomeCase())
}

// inFull is a finding with its evidence and fix, a line each.
func inFull(f finding.Finding) string {
	lines := append([]string{f.Summary}, f.Details...)
	if f.Fix != "" && !f.Waived {
		lines = append(lines, "Fix: "+f.Fix)
	}
	return strings.Join(lines, "\n")
}

func findingCase(f finding.Finding) junitCase {
	c, note := junitCase{Class: "checks", Name: string(f.ID)}, &junitNote{f.Summary, inFull(f)}
	switch f.Status {
	case finding.Fail:
		c.Failure = note
	case finding.Unknown:
		c.Skipped = note
	case finding.Warn:
		c.Output = "Warning: " + note.Text
	case finding.Pass:
		c.Output = note.Text
	}
	return c
}

func nodeCase(node *diagnose.Node) junitCase {
	c, note := junitCase{Class: "tree", Name: node.Kind + " " + node.Name}, &junitNote{string(node.Health), node.Message}
	switch node.Health {
	case diagnose.Healthy:
	case diagnose.Failed:
		c.Failure = note
	default:
		c.Skipped = note
	}
	return c
}

// outcomeCase keeps a run that failed from being all green, whatever its other cases say.
func (r *Result) outcomeCase() junitCase {
	c := junitCase{Class: "outcome", Name: r.Command}
	note := &junitNote{r.ending(), strings.Join(slices.Concat(r.Errors, r.Changes), "\n")}
	switch r.Outcome {
	case Done:
		c.Output = strings.TrimSpace(note.Message + "\n" + note.Text)
	case Waiting, Skipped:
		c.Skipped = note
	case Refused, NotSyncing, Drifted:
		c.Failure = note
	default:
		c.Error = note
	}
	return c
}

// ending is the outcome, with the closing sentence if there is one.
func (r *Result) ending() string {
	return strings.TrimSuffix(fmt.Sprintf("%s (exit code %d): %s", r.Outcome, r.ExitCode, r.Message), ": ")
}
