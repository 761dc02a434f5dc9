package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/forge"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/secret"
	"github.com/fluxstrap/fluxstrap/internal/teardown"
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

func change(action, subject string, details ...string) Change {
	return Change{Action: action, Subject: clean(subject), Details: cleanAll(details)}
}

func newPlan(kind string, head *gitrepo.Snapshot, edits gitrepo.Edits, diff bool) *Plan {
	view := &Plan{Kind: kind, Git: []Change{}, Forge: []Change{}, Cluster: []Change{}}
	for _, file := range edits.Paths() {
		c := change("update", file)
		if !head.Has(file) {
			c.Action = "create"
		} else if edits[file] == nil {
			c.Action = "delete"
		}
		if diff {
			c.Diff = strings.Join(cleanAll([]string{udiff.Unified("a/"+file, "b/"+file, masked(head.Content(file)), masked(edits[file]))}), "\n")
		}
		view.Git = append(view.Git, c)
	}
	return view
}

// masked hides the Secrets that a user keeps in a file that we edit.
func masked(content []byte) string { return secret.RedactManifests(string(content)) }

// Plan shows an install's or a rotation's plan; for a dry run, with the diff.
func (p *Printer) Plan(pl *plan.Plan, dryRun bool) {
	view := newPlan(string(pl.Kind), pl.Head, pl.Edits, dryRun || p.verbose)
	view.Components, view.Size, view.Auth = pl.Choice.Components, pl.Choice.Size, pl.Credential.Auth
	if pl.CreateRepo {
		view.Forge = append(view.Forge, change("create", "the repository"))
	}
	if pl.SetPrivate != nil {
		view.Forge = append(view.Forge, change("update", fmt.Sprintf("the repository, to private: %t", *pl.SetPrivate)))
	}
	for _, grant := range pl.Grants {
		view.Forge = append(view.Forge, change("grant", grant.Permission+" to team "+grant.Team))
	}
	view.addCredential(pl.Credential)
	view.addHooks(pl.Webhook.HookChanges)
	view.Variables = slices.Compact(slices.Sorted(slices.Values(pl.Variables)))

	for _, crd := range pl.Migrate {
		view.Cluster = append(view.Cluster, change("migrate", "the stored "+crd.Name))
	}
	for _, o := range pl.Changed() {
		c := change(string(o.Action), o.String())
		for _, field := range o.Leftovers {
			c.Details = append(c.Details, clean("loses "+field+", which the flux CLI set"))
		}
		view.Cluster = append(view.Cluster, c)
	}
	for _, pod := range pl.Restart {
		view.Cluster = append(view.Cluster, change("restart", "Pod/"+pod.Namespace+"/"+pod.Name))
	}
	for _, o := range pl.Remove {
		view.Cluster = append(view.Cluster, change("delete", ssautils.FmtUnstructured(o)))
	}
	for _, name := range pl.Pruned {
		view.Cluster = append(view.Cluster, change("prune", name))
	}
	p.show(view, fmt.Sprintf("Plan: %s, %s", pl.Kind, pl.Choice), dryRun)
}

func (view *Plan) addCredential(c creds.Plan) {
	if key := c.Register; key != nil {
		access := map[bool]string{true: "read-only", false: "read-write"}[key.ReadOnly]
		view.Forge = append(view.Forge, change("create", fmt.Sprintf("a %s deploy key (%s)", access, c.Why)))
	}
	if c.Awaited != nil {
		view.Forge = append(view.Forge, change("await", fmt.Sprintf("an SSH key that you register (%s)", c.Why)))
	}
	for _, key := range c.Retire {
		view.Forge = append(view.Forge, change("delete", fmt.Sprintf("deploy key %q, once the cluster fetches without it", key.Title)))
	}
	if written := cmp.Or(c.During, c.After); written != nil {
		action, name := "update", "Secret/"+written.Namespace+"/"+written.Name
		if c.Before == nil {
			action = "create"
		}
		switch {
		case c.Stores(config.GitHubApp):
			name += ", to hold the App's key"
		case c.Stores(config.Token) && c.ForCluster:
			name += ", to hold the cluster's token"
		case c.Stores(config.Token):
			name += ", to hold your token"
		}
		view.Cluster = append(view.Cluster, change(action, name))
	}
	for _, s := range c.Discard {
		view.Cluster = append(view.Cluster, change("delete", "Secret/"+s.Namespace+"/"+s.Name))
	}
}

func (view *Plan) addHooks(hooks forge.HookChanges) {
	if hooks.Add != nil {
		view.Forge = append(view.Forge, change("create", "a webhook to "+hooks.Add.Config.URL))
	}
	for _, hook := range hooks.Remove {
		view.Forge = append(view.Forge, change("delete", "the webhook to "+hook.Config.URL))
	}
}

// Teardown shows what an uninstall removes.
func (p *Printer) Teardown(pl *teardown.Plan, dryRun bool) {
	view := newPlan("uninstall", pl.Head, pl.Edits, false)
	for _, key := range pl.Keys {
		view.Forge = append(view.Forge, change("delete", fmt.Sprintf("deploy key %q", key.Title)))
	}
	view.addHooks(pl.Webhook.HookChanges)
	for _, o := range pl.Objects {
		view.Cluster = append(view.Cluster, change("forget", ssautils.FmtUnstructured(o)))
	}
	for _, o := range pl.Parts {
		view.Cluster = append(view.Cluster, change("delete", ssautils.FmtUnstructured(o)))
	}
	if pl.Secret != nil {
		view.Cluster = append(view.Cluster, change("delete", "Secret/"+pl.Secret.Namespace+"/"+pl.Secret.Name))
	}
	if pl.Namespace != nil {
		view.Cluster = append(view.Cluster, change("delete", "Namespace/"+pl.Namespace.Name, "with all that it holds"))
	}
	p.show(view, "Plan: uninstall; what Flux has applied stays", dryRun)
}

type section struct {
	label   string
	changes []Change
}

func (view *Plan) sections() []section {
	return []section{{"Git", view.Git}, {"Git host", view.Forge}, {"Cluster", view.Cluster}}
}

func (p *Printer) show(view *Plan, title string, full bool) {
	if p.result.Plan = view; len(view.Git)+len(view.Forge)+len(view.Cluster) == 0 {
		return
	}
	if p.print("", bold(title)); view.Variables != nil {
		p.print(row(" ", "Reads", strings.Join(view.Variables, ", ")))
	}
	for _, section := range view.sections() {
		for i, line := range lines(section.changes, full || p.verbose) {
			if i > 0 {
				section.label = ""
			}
			p.print(row(" ", section.label, line))
		}
	}
	for _, c := range view.Git {
		p.diff(c)
	}
	if !full {
		p.print("")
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
		if summary := c.Action + " " + finding.Count(count[c.Action], "object"); !full && count[c.Action] > few && c.Action != "prune" && c.Details == nil && !strings.HasPrefix(c.Subject, "Secret/") {
			if !slices.Contains(all, summary) {
				all = append(all, summary)
			}
			continue
		}
		all = append(all, c.Action+" "+c.Subject)
		for _, detail := range c.Details {
			all = append(all, "  "+detail)
		}
	}
	return all
}

func (p *Printer) diff(c Change) {
	const long = 200 // lines of a new file that are still worth reading
	if c.Diff == "" {
		return
	}
	diff := strings.Split(c.Diff, "\n")
	if c.Action == "create" && len(diff) > long && !p.verbose {
		diff = append(diff[:7], fmt.Sprintf("… %d more lines; --verbose shows them", len(diff)-7))
	}
	for i, line := range diff {
		if strings.HasPrefix(line, "+") {
			diff[i] = good(line)
		} else if strings.HasPrefix(line, "-") {
			diff[i] = bad(line)
		}
	}
	p.print("", strings.Join(diff, "\n"))
}
