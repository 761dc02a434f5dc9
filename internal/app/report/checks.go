package report

import (
	"strings"

	"github.com/fluxstrap/fluxstrap/docs"
)

// Check shows what the manual says about one check.
func (p *Printer) Check(check docs.Check) {
	p.print(bold(check.ID))
	for _, note := range check.Notes {
		p.print("", bold(note.Heading), "  "+note.Text)
	}
	if check.Allowed {
		p.print("", "To treat a failure as a warning, add --allow "+check.ID)
	}
}

// Checks lists checks, each with the first sentence about it.
func (p *Printer) Checks(checks []docs.Check) {
	rows := [][]string{{"CHECK", "MEANING"}}
	for _, check := range checks {
		sentence, _, _ := strings.Cut(check.Notes[0].Text, ". ")
		rows = append(rows, []string{check.ID, strings.TrimSuffix(sentence, ".") + "."})
	}
	p.print(columns(rows))
}
