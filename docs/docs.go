// Package docs gives the program the part of the manual that it prints, so that the two cannot differ.
package docs

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
)

//go:embed checks.md
var checksPage string

// Check is one row of a table in checks.md.
type Check struct {
	ID string
	// Allowed says that --allow accepts the ID.
	Allowed bool
	// Notes are the other cells of the row.
	Notes []Note
}

// Note is a cell, with the heading of its column.
type Note struct{ Heading, Text string }

var link = regexp.MustCompile(`\[([^\]]+)\]\(([^)]+)\)`)

// Checks returns every check, in the order of the page.
func Checks() (checks []Check) {
	var headings []string
	for line := range strings.Lines(checksPage) {
		cells := strings.Split(strings.Trim(line, "| \r\n"), " | ")
		switch {
		case !strings.HasPrefix(line, "|"):
			headings = nil
		case cells[0] == "ID":
			headings = slices.Clone(cells)
		case len(cells) == len(headings) && strings.HasPrefix(cells[0], "`"):
			check := Check{ID: strings.Trim(cells[0], "`"), Allowed: cells[1] == "yes"}
			for i := 2; i < len(cells); i++ {
				check.Notes = append(check.Notes, Note{headings[i], link.ReplaceAllString(cells[i], "$1 (docs/$2)")})
			}
			checks = append(checks, check)
		}
	}
	return checks
}
