package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
)

// checkCommand changes nothing whatever it finds, so it ends with a verdict and has a table of its own.
const checkCommand = "check"

// Comparison is what changes in a cluster that moves from the base commit to the files.
type Comparison struct {
	Base      string     `json:"base"`
	Added     int        `json:"added"`
	Changed   int        `json:"changed"`
	Deletions []Deletion `json:"deletions"`
	// Unknown lists the changed parts whose objects are not known, and that may delete more.
	Unknown []string     `json:"unknown"`
	Objects []Difference `json:"objects"`
}

// Deletion is an object that Flux will or may delete.
type Deletion struct {
	Object  string       `json:"object"`
	Certain bool         `json:"certain"`
	Cause   impact.Cause `json:"cause"`
	// Reason is a sentence about the cause.
	Reason string `json:"reason"`
	// Via starts with the Kustomization that prunes. Each later object is deleted, and takes the next with it.
	Via []string `json:"via"`
	// Uninstall is set for a HelmRelease that stays while its release is uninstalled, and says what changes in it.
	Uninstall string `json:"uninstall,omitempty"`
	Data      bool   `json:"data"`
	Approved  bool   `json:"approved"`
}

// Comparison records what differs from the base commit, if there is one. The findings show it as text.
func (p *Printer) Comparison(change *model.Change, withDiffs bool) {
	if change == nil {
		return
	}
	c := &Comparison{Base: change.Base, Added: change.Count(model.Added), Changed: change.Count(model.Changed)}
	c.Deletions, c.Objects = []Deletion{}, []Difference{}
	c.Unknown = []string{}
	for _, unknown := range change.Unknown {
		c.Unknown = append(c.Unknown, clean(unknown.String()))
	}
	for _, d := range change.Differences {
		shown := Difference{Object: clean(d.Name), Action: d.Action, Release: clean(d.Release)}
		if withDiffs {
			shown.Diff = diffOf(d, p.secrets)
		}
		c.Objects = append(c.Objects, shown)
	}
	for _, d := range change.Deletions {
		var via []string
		for _, id := range slices.Insert(slices.Clone(d.Via), 0, d.By) {
			via = append(via, clean(ssautils.FmtObjMetadata(id)))
		}
		shown := Deletion{
			Object: clean(ssautils.FmtObjMetadata(d.ID)), Certain: d.Certain, Cause: d.Cause, Reason: clean(d.Reason()),
			Via: via, Data: d.Data, Approved: d.Approved,
		}
		if d.Cause == impact.Retargeted {
			shown.Uninstall = clean(d.Detail)
		}
		c.Deletions = append(c.Deletions, shown)
	}
	p.result.Comparison = c
}

func (r *Result) isVerdict() bool {
	return r.Command == checkCommand && (r.Outcome == Done || r.Outcome == Refused)
}

func (r *Result) count(status finding.Status) (n int) {
	for _, run := range r.runs() {
		for _, f := range run.Findings {
			if f.Status == status {
				n++
			}
		}
	}
	return n
}

func (r *Result) verdict() string {
	text := "The check passed"
	if r.Outcome == Refused {
		text = "The check failed"
	}
	if len(r.Clusters) > 0 && r.Outcome == Refused {
		failed := slices.DeleteFunc(slices.Clone(r.Clusters), func(c *Result) bool { return c.Outcome != Refused })
		text += fmt.Sprintf(" for %d of %d clusters", len(failed), len(r.Clusters))
	}
	var counts []string
	if n := r.count(finding.Fail); n > 0 {
		counts = append(counts, finding.Count(n, "failure"))
	}
	if n := r.count(finding.Warn); n > 0 {
		counts = append(counts, finding.Count(n, "warning"))
	}
	if counts != nil {
		text += ", with " + strings.Join(counts, " and ")
	}
	return text + "." + r.coverage()
}

// NotChecked notes that the cluster's files were not there to check.
func (p *Printer) NotChecked() { p.result.notChecked = true }

// coverage has the sentences that say which clusters were checked, and which were not.
func (r *Result) coverage() (text string) {
	if r.Cluster != "" { // the fleet's verdict covers it
		return ""
	}
	var checked, others []string
	for _, run := range r.runs() {
		if run.Target == nil {
			continue
		}
		name := clean(cmp.Or(run.Cluster, strings.TrimPrefix(run.Target.Path, "./"), "."))
		if run.notChecked {
			others = append(others, name)
		} else {
			checked = append(checked, name)
		}
	}
	if checked != nil {
		text = fmt.Sprintf(" Checked %s: %s.", finding.Count(len(checked), "cluster"), strings.Join(checked, ", "))
	}
	if others != nil {
		text += " Not checked: " + strings.Join(others, ", ") + "."
	}
	return text
}

func (r *Result) checkTable() [][]string {
	rows := [][]string{{"CLUSTER", "FLUX", "FAILURES", "WARNINGS", "DELETIONS"}}
	for _, c := range r.Clusters {
		deletions := "-"
		if c.Comparison != nil {
			deletions = fmt.Sprint(len(c.Comparison.Deletions))
			if len(c.Comparison.Unknown) > 0 {
				deletions = strings.TrimPrefix(deletions+" + unknown", "0 + ")
			}
		}
		rows = append(rows, []string{
			c.Cluster, cmp.Or(cmp.Or(c.Target, &Target{}).Flux, "-"),
			fmt.Sprint(c.count(finding.Fail)), fmt.Sprint(c.count(finding.Warn)), deletions,
		})
	}
	return rows
}

func (r *Result) isShownAtTop(f finding.Finding) bool {
	return r.Comparison != nil && (f.ID == finding.PlanDeletes || f.ID == finding.PlanDeletesFlux)
}

// markdownDeletions renders the deletions of all clusters, for the top of a job's summary.
func (r *Result) markdownDeletions() (lines []string) {
	for _, run := range r.runs() {
		deletions := slices.DeleteFunc(slices.Clone(run.Findings), func(f finding.Finding) bool {
			return !run.isShownAtTop(f)
		})
		if len(deletions) == 0 {
			continue
		}
		heading := "### Deletions"
		if run.Cluster != "" {
			heading += " in " + code(run.Cluster)
		}
		lines = slices.Concat(lines, []string{heading, ""}, markdownFindings(deletions), []string{""})
	}
	if r.Clusters == nil && lines != nil {
		lines = append(lines, "### Other findings")
	}
	return lines
}
