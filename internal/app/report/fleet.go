package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// Errors of a fleet's run.
var (
	// ErrSkipped ends a cluster's run that another's outcome stopped.
	ErrSkipped = errors.New("skipped")
	// ErrMembers ends the fleet's run with the outcome that its clusters come to.
	ErrMembers = errors.New("see each cluster")
)

// Member returns the Printer of one cluster of a fleet. Its progress is shown at once,
// under its name. Its results are held until Flush, so that those of two clusters do not mix.
func (p *Printer) Member(name string, wave int) *Printer {
	member := &Printer{
		Streams: p.Streams, output: p.output, verbose: p.verbose, width: p.width,
		fleet: p, secrets: p.secrets, result: newResult(p.result.Command),
	}
	p.Public(name)
	member.result.Cluster, member.result.Wave = name, wave
	p.result.Clusters = append(p.result.Clusters, &member.result)
	return member
}

// Flush shows what a member has held back.
func (p *Printer) Flush() {
	if text := strings.Trim(p.held.String(), "\n"); text != "" {
		p.fleet.printVerbatim(bold("── "+p.result.Cluster), text, "")
	}
	p.held.Reset()
}

// End settles a member's outcome.
func (p *Printer) End(ctx context.Context, err error) {
	p.settle(ctx, err)
	p.Flush()
}

// sumUp shows the table of a fleet, and takes the most serious outcome in it.
func (p *Printer) sumUp() {
	r := &p.result
	p.print(columns(p.document().table()))

	worst := slices.MaxFunc(r.Clusters, func(a, b *Result) int { return gravity(a.Outcome) - gravity(b.Outcome) })
	r.Outcome, r.ExitCode = worst.Outcome, worst.ExitCode
	changed := len(r.Changes) > 0 || slices.ContainsFunc(r.Clusters, func(c *Result) bool {
		return len(c.Changes) > 0 && c.Outcome != Refused
	})
	if r.Outcome == Refused && changed { // exit code 3 promises that nothing is left changed
		r.Outcome, r.ExitCode = Unexpected, 1
	}

	if r.isVerdict() {
		r.Message = r.verdict()
		return
	}
	var counts []string
	for _, outcome := range byGravity() {
		others := func(c *Result) bool { return c.Outcome != outcome }
		if n := len(slices.DeleteFunc(slices.Clone(r.Clusters), others)); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, outcome))
		}
	}
	r.Message = finding.Count(len(r.Clusters), "cluster") + ": " + strings.Join(counts, ", ") + "."
	if r.Outcome == Refused {
		r.Message += " Nothing was changed."
	}
}

func byGravity() []Outcome {
	return []Outcome{Done, Skipped, Drifted, Waiting, Refused, BadUsage, Unexpected, NotSyncing, Interrupted}
}

func gravity(o Outcome) int { return slices.Index(byGravity(), o) }

// table has a heading, and a row for each cluster.
func (r *Result) table() [][]string {
	if r.Command == checkCommand {
		return r.checkTable()
	}
	rows := [][]string{{"CLUSTER", "WAVE", "FLUX", "OUTCOME", "PROBE", "NOTE"}}
	for _, c := range r.Clusters {
		probe, note := "-", c.Message
		if c.Probe != nil {
			probe = string(c.Probe.Kind)
		}
		if failures := c.Findings.Failures(); len(failures) > 0 {
			note = failures[0].Summary
		} else if len(c.Errors) > 0 {
			note = c.Errors[0]
		}
		version := cmp.Or(cmp.Or(c.Target, &Target{}).Flux, "-")
		rows = append(rows, []string{c.Cluster, fmt.Sprint(c.Wave), version, string(c.Outcome), probe, note})
	}
	return rows
}
