// Package finding defines what a check or a diagnosis says, and the errors
// that carry findings to an exit code.
package finding

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Status is a check's verdict. Only Fail stops a run, so it is for failures that are certain.
type Status string

// The four verdicts. Unknown means that the check could not look.
const (
	Pass    Status = "pass"
	Warn    Status = "warn"
	Fail    Status = "fail"
	Unknown Status = "unknown"
)

// Finding is one statement about the cluster, the Git host or the repository.
type Finding struct {
	ID      ID       `json:"id"`
	Status  Status   `json:"status"`
	Summary string   `json:"summary"`
	Details []string `json:"details,omitempty"`
	Fix     string   `json:"fix,omitempty"`
	// File and Line say where in the repository the cause is, as far as that is known.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Waived marks a failure that --allow turned into a warning.
	Waived bool `json:"waived,omitempty"`
	// Old marks a fault that the base commit has too. It is a warning, also with --strict.
	Old bool `json:"old,omitempty"`
	// Binding marks a failure that --allow does not waive, although it waives others of the same check.
	Binding bool `json:"-"`
	// Minor marks a finding that needs no action. The text output shows it only with --verbose.
	Minor bool `json:"-"`
}

// AsMinor marks a finding as Minor.
func (f Finding) AsMinor() Finding {
	f.Minor = true
	return f
}

// Passf states what is true when the check succeeds.
func (id ID) Passf(format string, args ...any) Finding { return id.Isf(Pass, format, args...) }

// Warnf states a risk that does not stop the run.
func (id ID) Warnf(format string, args ...any) Finding { return id.Isf(Warn, format, args...) }

// Failf states a certain failure.
func (id ID) Failf(format string, args ...any) Finding { return id.Isf(Fail, format, args...) }

// Unknownf states what the check could not see.
func (id ID) Unknownf(format string, args ...any) Finding { return id.Isf(Unknown, format, args...) }

// Newf makes a finding that gets its status later.
func (id ID) Newf(format string, args ...any) Finding { return id.Isf("", format, args...) }

// Isf makes a finding whose status the caller has worked out.
func (id ID) Isf(status Status, format string, args ...any) Finding {
	return Finding{ID: id, Status: status, Summary: fmt.Sprintf(format, args...)}
}

// Fixf adds what a person should do.
func (f Finding) Fixf(format string, args ...any) Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

// With adds lines of evidence.
func (f Finding) With(details ...string) Finding {
	f.Details = slices.Concat(f.Details, details)
	return f
}

// At adds the place of the cause.
func (f Finding) At(file string, line int) Finding {
	f.File, f.Line = file, line
	return f
}

// List is the findings of one run, in the order in which they are shown.
type List []Finding

// Waive turns the failures of the given checks into warnings.
func (l List) Waive(ids []ID) List {
	waived := slices.Clone(l)
	for i, f := range waived {
		if f.Status == Fail && !f.Binding && slices.Contains(ids, f.ID) {
			waived[i].Status, waived[i].Waived = Warn, true
		}
	}
	return waived
}

// Strict turns every new warning into a failure.
func (l List) Strict() List {
	strict := slices.Clone(l)
	for i, f := range strict {
		if f.Status == Warn && !f.Old {
			strict[i].Status = Fail
		}
	}
	return strict
}

// Failures returns the findings that stop a run.
func (l List) Failures() List {
	return slices.DeleteFunc(slices.Clone(l), func(f Finding) bool { return f.Status != Fail })
}

// Err returns a Refusal if any finding fails.
func (l List) Err() error {
	if failures := l.Failures(); len(failures) > 0 {
		return &Refusal{Findings: failures}
	}
	return nil
}

// Refusal is the error of a run that stopped and left nothing changed.
type Refusal struct{ Findings List }

// Refuse returns a Refusal for one finding.
func Refuse(f Finding) error { return &Refusal{Findings: List{f}} }

func (r *Refusal) Error() string {
	summaries := make([]string, len(r.Findings))
	for i, f := range r.Findings {
		summaries[i] = f.Summary
	}
	return strings.Join(summaries, "; ")
}

// NotSyncing is the error of a run that found Flux unable to do its work.
type NotSyncing struct{ Cause Finding }

func (n *NotSyncing) Error() string { return n.Cause.Summary }

// Waiting is the error of a run that cannot go on until a person has done something.
type Waiting struct {
	// For completes "Waiting for".
	For string
}

func (w *Waiting) Error() string { return "waiting for " + w.For }

// Count writes a number with its noun: "1 node", "3 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// First keeps a long list readable: it replaces all but the first n items with their number.
func First(n int, items []string) []string {
	if len(items) <= n+1 {
		return items
	}
	return append(slices.Clone(items[:n]), fmt.Sprintf("and %d more", len(items)-n))
}

var andMore = regexp.MustCompile(`and \d+ more$`)

// IsShortened reports whether First has left out some of the details.
func (f Finding) IsShortened() bool { return slices.ContainsFunc(f.Details, andMore.MatchString) }
