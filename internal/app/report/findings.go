package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
	"github.com/fluxstrap/fluxstrap/internal/step/trace"
	"github.com/fluxstrap/fluxstrap/internal/verify"
)

// labelWidth is that of the column which names a line's subject.
const labelWidth = 12

func row(mark, label, text string) string {
	return fmt.Sprintf("%s %-*s%s", mark, labelWidth, label, hang+text)
}

func under(text string) string { return row(" ", "", text) }

// Target shows what the run is about.
func (p *Printer) Target(t Target) {
	for _, text := range []*string{
		&t.Context, &t.Kubernetes, &t.Repository, &t.Branch, &t.Path, &t.Flux, &t.FluxRunning, &t.FluxInGit,
	} {
		*text = clean(*text)
	}
	p.result.Target = &t

	var parts []string
	if t.Context != "" {
		about := "not reachable"
		if t.Kubernetes != "" {
			about = "Kubernetes " + strings.TrimPrefix(t.Kubernetes, "v")
		}
		if t.Nodes != nil {
			about += ", " + finding.Count(*t.Nodes, "node")
		}
		parts = append(parts, fmt.Sprintf("Cluster %s (%s)", bold(t.Context), about))
	}
	switch {
	case t.Repository != "":
		parts = append(parts, strings.Join(strings.Fields(bold(t.Repository)+" "+t.Branch+" "+t.Path), " "))
	case t.Context == "" && t.Path != "":
		parts = append(parts, "Path "+bold(t.Path))
	}
	if t.Flux != "" {
		parts = append(parts, "Flux "+t.versions())
	}
	if parts != nil {
		p.print(strings.Join(parts, " · "))
	}
}

// versions starts with the version that runs, and adds the others where they differ.
func (t Target) versions() string {
	text := cmp.Or(t.FluxRunning, t.Flux)
	if t.FluxInGit != "" && t.FluxInGit != text {
		text += " (Git has " + t.FluxInGit + ")"
	}
	if t.FluxRunning != "" && t.Flux != t.FluxRunning {
		text += " → " + t.Flux
	}
	return text
}

func cleanFinding(f finding.Finding) finding.Finding {
	f.Summary, f.Details, f.Fix = clean(f.Summary), cleanAll(f.Details), clean(f.Fix)
	f.File = clean(f.File)
	return f
}

// Findings shows findings. One that needs attention comes with its ID, evidence and fix.
func (p *Printer) Findings(findings finding.List) {
	if len(findings) > 0 {
		p.print("")
	}
	for _, f := range findings {
		f = cleanFinding(f)
		p.result.Findings = append(p.result.Findings, f)

		if f.Minor && !p.verbose {
			continue
		}
		line := row(markOf(f.Status), subject(f.ID), f.Summary)
		switch {
		case f.Waived:
			line += faint("  [" + string(f.ID) + ", allowed]")
		case f.Old:
			line += faint("  [" + string(f.ID) + ", " + inBaseToo + "]")
		case f.Status != finding.Pass || p.verbose:
			line += faint("  [" + string(f.ID) + "]")
		}
		lines := []string{line}
		for _, detail := range f.Details {
			lines = append(lines, under(detail))
		}
		if f.Fix != "" && !f.Waived {
			lines = append(lines, under(bold("Fix: ")+f.Fix))
		}
		p.print(lines...) // at once, because a value to mask may have several lines
	}
}

func markOf(status finding.Status) string {
	switch status {
	case finding.Pass:
		return good("✓")
	case finding.Warn:
		return risky("!")
	case finding.Fail:
		return bad("✗")
	}
	return faint("?")
}

func subject(id finding.ID) string {
	switch family, _, _ := strings.Cut(string(id), "."); family {
	case "crd":
		return "CRDs"
	case "repo":
		return "Repository"
	case "prerequisite":
		return "Before Flux"
	default:
		return strings.ToUpper(family[:1]) + family[1:]
	}
}

// Probe shows which probe ran and why, and the stages that it completed.
func (p *Printer) Probe(result verify.Result, passed bool) {
	if result.Kind == "" {
		return
	}
	result.Reason = clean(result.Reason)
	p.result.Probe = &result

	mark, hops := good("✓"), make([]string, len(result.Hops))
	if !passed {
		mark = bad("✗")
	}
	for i, hop := range result.Hops {
		hops[i] = fmt.Sprintf("%s %.1fs", hop.Name, hop.Seconds)
	}
	p.print("", row(mark, "Probe", fmt.Sprintf("%s: %s", bold(string(result.Kind)), result.Reason)))
	if len(hops) > 0 {
		p.print(under(strings.Join(hops, " → ")))
	}
}

// Tree shows the owners of what is broken. If nothing is, it shows the Kustomizations and HelmReleases, unless the
// root Kustomization is the only one.
func (p *Printer) Tree(d diagnose.Diagnosis) {
	for _, node := range d.Tree.All() {
		node.Message = clean(node.Message)
	}
	for _, node := range trace.All(d.Owners) {
		node.Problem = clean(node.Problem)
	}
	p.result.Tree, p.result.Owners = d.Tree, d.Owners
	switch {
	case len(d.Causes) > 0 && len(trace.All(d.Owners)) > 1:
		p.print("")
		p.owners(d.Owners, "")
	case len(d.Tree.All()) > 1:
		p.print("")
		p.branches(d.Tree, "")
	}
}

func (p *Printer) owners(nodes []*trace.Node, indent string) {
	for _, node := range nodes {
		mark, about := faint("·"), ""
		if node.Cause != nil || node.Problem == trace.Fails && !node.Explained {
			mark, about = bad("✗"), "  "+bad(node.Problem)
		} else if node.Problem != "" {
			about = "  " + faint(node.Problem)
		}
		p.print(fmt.Sprintf("%s%s %s %s%s", indent, mark, node.Kind, node.Name, about))
		p.owners(node.Owned, indent+"  ")
		if node.Healthy > 0 && len(node.Owned) > 0 {
			p.print(fmt.Sprintf("%s  %s %s", indent, good("✓"), faint(fmt.Sprintf("%d more with no fault", node.Healthy))))
		}
	}
}

// Qualify adds to the last line that some parts are broken, although the command has succeeded.
func (p *Printer) Qualify(broken int) {
	const warning = " But not everything works: see the warnings above."
	if broken > 0 && !strings.HasSuffix(p.result.Message, warning) {
		p.result.Message += warning
	}
}

func (p *Printer) branches(tree diagnose.Tree, indent string) {
	const most = 5 // of those that only wait, under one node
	for i, node := range tree {
		if i == most && node.Health == diagnose.Waiting && !p.verbose {
			p.print(indent + faint(fmt.Sprintf("… and %d more", len(tree[i:].All()))))
			return
		}
		mark, about := faint("…"), faint(string(node.Health))
		switch node.Health {
		case diagnose.Healthy:
			mark, about = good("✓"), ""
		case diagnose.Failed:
			mark, about = bad("✗"), bad("failed")
		case diagnose.Progressing, diagnose.Waiting, diagnose.Suspended:
		}
		p.print(strings.TrimRight(fmt.Sprintf("%s%s %s %s  %s", indent, mark, node.Kind, node.Name, about), " "))
		p.branches(node.Dependents, indent+"  ")
	}
}

// inBaseToo marks a fault that is not new.
const inBaseToo = "the base has it too"
