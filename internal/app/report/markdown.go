package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

var backticks = regexp.MustCompile("`+")

// code keeps others' text from being read as Markdown, HTML, a mention or a link.
func code(text string) string {
	if text == "" {
		return ""
	}
	fence := "`"
	for _, run := range backticks.FindAllString(text, -1) {
		fence = max(fence, run+"`")
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

// markdown renders a result, with no diffs.
func (r *Result) markdown() string {
	var paragraphs []string
	add := func(lines ...string) {
		if text := strings.Join(lines, "\n"); text != "" {
			paragraphs = append(paragraphs, text)
		}
	}
	if r.Cluster != "" {
		add("### " + code(r.Cluster))
	}
	add(r.Target.markdown())
	if r.Cluster == "" {
		add(r.markdownDeletions()...)
	}
	if r.Clusters != nil {
		add(markdownTable(r.table())...)
	}
	add(markdownFindings(slices.DeleteFunc(slices.Clone(r.Findings), r.isShownAtTop))...)
	for _, text := range r.Errors {
		add("Error: " + code(text))
	}
	add(r.Plan.markdown()...)
	if r.Probe != nil {
		add(fmt.Sprintf("Probe: %s, %s", code(string(r.Probe.Kind)), code(r.Probe.Reason)))
	}
	add(code(r.Message))
	for _, cluster := range r.Clusters {
		add(cluster.markdown())
	}
	return strings.Join(paragraphs, "\n\n")
}

func (t *Target) markdown() string {
	if t == nil {
		return ""
	}
	var parts []string
	for _, part := range [][2]string{
		{"Cluster", t.Context}, {"Repository", t.Repository}, {"Branch", t.Branch}, {"Path", t.Path}, {"Flux", t.Flux},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+code(part[1]))
		}
	}
	return strings.Join(parts, " · ")
}

func markdownTable(rows [][]string) []string {
	lines := []string{"| " + strings.Join(rows[0], " | ") + " |", strings.Repeat("| --- ", len(rows[0])) + "|"}
	for _, row := range rows[1:] {
		line := "|"
		for _, cell := range row {
			line += " " + strings.ReplaceAll(code(cell), "|", `\|`) + " |"
		}
		lines = append(lines, line)
	}
	return lines
}

func markdownFindings(findings finding.List) (lines []string) {
	for _, f := range findings {
		line := fmt.Sprintf("- **%s** %s: %s", f.Status, f.ID, code(f.Summary))
		if f.Old {
			line += " (" + inBaseToo + ")"
		}
		lines = append(lines, line)
		for _, detail := range f.Details {
			lines = append(lines, "  - "+code(detail))
		}
		if f.Fix != "" && !f.Waived {
			lines = append(lines, "  - Fix: "+code(f.Fix))
		}
	}
	return lines
}

func (view *Plan) markdown() (text []string) {
	if view == nil {
		return nil
	}
	for _, section := range view.sections() {
		if len(section.changes) > 0 {
			text = append(text, "- "+section.label)
		}
		for _, line := range lines(section.changes, false) {
			text = append(text, "  - "+code(strings.TrimSpace(line)))
		}
	}
	if text == nil {
		return nil
	}
	return slices.Concat([]string{"**Plan: " + view.Kind + "**", ""}, text)
}

// Proposal returns the body of a pull request: what each of these runs has found and planned.
func Proposal(runs []*Printer) string {
	const limit = 60_000 // GitHub takes 65,536 characters
	body := "After you merge this, run the same `fluxstrap install` command again. " +
		"Until then, fluxstrap changes no cluster and creates no key."
	for _, p := range runs {
		section := p.document().markdown()
		if len(body)+len(section) > limit {
			return body + "\n\nThe rest is too long for this page. `fluxstrap install --dry-run` shows it."
		}
		body += "\n\n" + section
	}
	return body
}
