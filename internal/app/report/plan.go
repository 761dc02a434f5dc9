package report

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Plan is what a run would change.
type Plan struct {
	Kind       string      `json:"kind"`
	Components []string    `json:"components,omitempty"`
	Size       config.Size `json:"size,omitempty"`
	Auth       config.Auth `json:"auth,omitempty"`
	Variables  []string    `json:"variables,omitempty"`
	Git        []Change    `json:"git"`
	Forge      []Change    `json:"forge"`
	Cluster    []Change    `json:"cluster"`
}

// Change is one thing that is done to one file, key or object.
type Change struct {
	Action  string   `json:"action"`
	Subject string   `json:"subject"`
	Details []string `json:"details,omitempty"`
	Diff    string   `json:"diff,omitempty"`
}

// withoutSecrets hides the Secrets that a user keeps in a file that we edit.
func withoutSecrets(content []byte) string { return secret.RedactManifests(string(content)) }

// Plan shows what a plan's steps would change; for a dry run, with the diff.
func (p *Printer) Plan(pl *plan.Plan, dryRun bool) {
	view := &Plan{
		Kind: string(pl.Kind), Components: pl.Choice.Components, Size: pl.Choice.Size, Auth: pl.Credential.Auth,
		Variables: slices.Compact(slices.Sorted(slices.Values(pl.Variables))),
		Git:       []Change{}, Forge: []Change{}, Cluster: []Change{},
	}
	lists := map[step.Place]*[]Change{step.InGit: &view.Git, step.OnGitHost: &view.Forge, step.InCluster: &view.Cluster}
	for _, c := range pl.Steps.Changes() {
		shown := Change{Action: c.Action, Subject: clean(c.Subject), Details: cleanAll(c.Details)}
		if c.Place == step.InGit && (dryRun || p.verbose) && pl.Kind != plan.Uninstall {
			diff := udiff.Unified("a/"+c.Subject, "b/"+c.Subject, withoutSecrets(c.Before), withoutSecrets(c.After))
			shown.Diff = strings.Join(cleanAll([]string{diff}), "\n")
		}
		*lists[c.Place] = append(*lists[c.Place], shown)
	}
	title := fmt.Sprintf("Plan: %s Flux. Controllers: %s", pl.Kind, pl.Choice)
	switch pl.Kind {
	case plan.Uninstall:
		title = "Plan: uninstall Flux. Anything that is not listed here stays."
	case plan.Move:
		title = fmt.Sprintf("Plan: move the cluster to another repository, branch or path. Controllers: %s", pl.Choice)
	case plan.Rollback:
		title = fmt.Sprintf("Plan: roll Flux back to %s. Controllers: %s", pl.Components.Version, pl.Choice)
	case plan.Handover:
		title = fmt.Sprintf("Plan: hand Flux over to the Flux Operator. Controllers: %s", pl.Choice)
	}
	p.show(view, title, dryRun)
}

type section struct {
	label   string
	changes []Change
}

func (view *Plan) sections() []section {
	return []section{{"Git", view.Git}, {"Git host", view.Forge}, {"Cluster", view.Cluster}}
}

func (p *Printer) show(view *Plan, title string, full bool) {
	p.result.Plan = view
	if len(view.Git)+len(view.Forge)+len(view.Cluster) == 0 {
		return
	}
	p.print("", bold(title))
	if view.Variables != nil {
		p.print(row(" ", "Environment", "read "+strings.Join(view.Variables, ", ")))
	}
	for _, section := range view.sections() {
		rows := lines(section.changes, full || p.verbose)
		for i, line := range rows {
			rows[i] = row(" ", section.label, line)
			section.label = ""
		}
		if rows != nil {
			p.print(rows...)
		}
	}
	for _, c := range view.Git {
		p.diff(c)
	}
}

// lines lists changes. Unless full, a long run of one action shrinks to a count; what is pruned never does.
func lines(changes []Change, full bool) []string {
	var all []string
	count := map[string]int{}
	for _, c := range changes {
		count[c.Action]++
	}
	for _, c := range changes {
		const few = 6
		alwaysShown := c.Action == "prune" || c.Details != nil || strings.HasPrefix(c.Subject, "Secret/")
		if !full && count[c.Action] > few && !alwaysShown {
			summary := verb(c.Action) + " " + finding.Count(count[c.Action], "object")
			if !slices.Contains(all, summary) {
				all = append(all, summary)
			}
			continue
		}
		all = append(all, verb(c.Action)+" "+c.Subject)
		for _, detail := range c.Details {
			all = append(all, "  "+detail)
		}
	}
	return all
}

// verb puts an action into words. The action itself is public in the JSON, so it does not change.
func verb(action string) string {
	switch action {
	case "forget":
		return "remove the finalizers of"
	case "await":
		return "wait for"
	}
	return action
}

func (p *Printer) diff(c Change) {
	const long = 200 // lines of a new or generated file that are still worth reading
	if c.Diff == "" {
		return
	}
	diff := strings.Split(c.Diff, "\n")
	generated := path.Base(c.Subject) == render.ComponentsFile
	if (c.Action == "create" || generated) && len(diff) > long && !p.verbose {
		diff = append(diff[:7], fmt.Sprintf("… %d more lines; --verbose shows them", len(diff)-7))
	}
	for i, line := range diff {
		if strings.HasPrefix(line, "+") {
			diff[i] = good(line)
		} else if strings.HasPrefix(line, "-") {
			diff[i] = bad(line)
		}
	}
	p.printVerbatim("", strings.Join(diff, "\n"))
}
