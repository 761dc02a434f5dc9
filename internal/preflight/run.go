// Package preflight runs the rules for a command, before anything is changed.
package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/preflight/rules"
)

// run runs each rule that is for the Pass's command, whose facts exist, and that keep accepts.
// It returns their findings and the Pass's notes, merged and in order.
func run(p *rules.Pass, keep func(rules.Rule) bool) finding.List { return present(p, judge(p, keep)) }

// judge returns the findings as the rules make them.
func judge(p *rules.Pass, keep func(rules.Rule) bool) finding.List {
	facts := factsOf(p)
	if p.Tree != nil {
		index(p)
	}
	var findings finding.List
	for _, rule := range rules.All() {
		commands := cmp.Or(rule.For, rules.Check|rules.Install|rules.Doctor)
		if commands&p.Command == 0 || rule.Needs&^facts != 0 || !keep(rule) {
			continue
		}
		findings = append(findings, rule.Run(p)...)
	}
	return findings
}

func present(p *rules.Pass, findings finding.List) finding.List {
	return slices.Concat(p.Notes, mergeAlike(rules.SumUpUnknown(p, findings))).Sorted()
}

func every(rules.Rule) bool { return true }

// reporting keeps the rules that can make a finding of a check.
func reporting(id finding.ID) func(rules.Rule) bool {
	return func(rule rules.Rule) bool { return slices.Contains(rule.IDs, id) }
}

func factsOf(p *rules.Pass) (facts rules.Facts) {
	for fact, exists := range map[rules.Facts]bool{
		rules.Tree:       p.Tree != nil,
		rules.Cluster:    p.HasCluster() && p.Cluster.Err == nil && p.Install.Err == nil,
		rules.Repository: p.HasCluster() && p.Repo.Head.Err == nil,
		rules.Files:      p.Plan != nil && p.Plan.Installs() && p.Plan.Operator == nil,
		rules.Operator:   p.Plan != nil && p.Plan.Operator != nil,
	} {
		if exists {
			facts |= fact
		}
	}
	return facts
}

// index adds what several rules look up in the Tree.
func index(p *rules.Pass) {
	p.Places, p.Definitions = model.NewPlaces(p.Tree.Files), p.Tree.Definitions()
	p.Given = desire.Supplied(p.Config, p.Tree, p.Prerequisites)
	p.Suspended = map[scan.Ref]bool{}
	for _, b := range p.Tree.Builds() {
		if !p.Suspended[b.Ref()] && !b.Kustomization.Spec.Suspend {
			continue
		}
		p.Suspended[b.Ref()] = true
		for _, o := range kube.Where(b.Objects, scan.IsKustomization) {
			p.Suspended[o.Ref()] = true
		}
	}
}

// mergeAlike makes one finding of those with one cause: the same evidence in one place, as in a base that many
// Kustomizations share, or in many places, as after one patch.
func mergeAlike(findings finding.List) (merged finding.List) {
	const manyPlaces = 4
	type cause struct {
		id            finding.ID
		evidence, fix string
		old           bool
	}
	groups := map[cause]finding.List{}
	causeOf := func(f finding.Finding) cause {
		if f.File == "" { // it is about the run, and not about an object
			return cause{f.ID, fmt.Sprint(f.Summary, f.Details), f.Fix, f.Old}
		}
		return cause{f.ID, cmp.Or(strings.Join(f.Details, "\n"), f.Summary), f.Fix, f.Old}
	}
	for _, f := range findings {
		groups[causeOf(f)] = append(groups[causeOf(f)], f)
	}
	for _, f := range findings {
		group := groups[causeOf(f)]
		delete(groups, causeOf(f))
		var places []string
		byPlace := map[string]finding.List{}
		for _, member := range group {
			place := rules.Place{File: member.File, Line: member.Line}.String()
			if byPlace[place] == nil {
				places = append(places, place)
			}
			byPlace[place] = append(byPlace[place], member)
		}
		if len(places) >= manyPlaces {
			merged = append(merged, mergeInto(group).With("also in "+strings.Join(finding.First(5, places[1:]), ", ")))
			continue
		}
		for _, place := range places {
			merged = append(merged, mergeInto(byPlace[place]))
		}
	}
	return merged
}

// mergeInto returns the most serious finding of a group, with the number of the others.
func mergeInto(group finding.List) finding.Finding {
	f := append(group.Failures(), group...)[0]
	if len(group) > 1 {
		f.Summary += fmt.Sprintf(" (and %d more with the same cause)", len(group)-1)
	}
	return f
}
