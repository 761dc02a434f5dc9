package rules

import (
	"fmt"
	"slices"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/impact"
)

// Changes says what differs from the base commit, and of which releases that is not known.
func (Catalog) Changes() Rule {
	return Rule{IDs: []finding.ID{finding.PlanChanges}, For: Check, Run: changes}
}

func changes(p *Pass) finding.List {
	c := p.Change
	if c == nil {
		return nil
	}
	var lines []string
	for _, d := range c.Differences {
		line := fmt.Sprintf("%s %s", d.Action, d.Name)
		if d.Release != "" {
			line += ", from the chart of " + d.Release
		}
		lines = append(lines, line)
	}
	counts := fmt.Sprintf("since %.7s: %s added, %d changed", c.Base, finding.Count(c.Count(model.Added), "object"),
		c.Count(model.Changed))
	deleted := len(kube.Where(c.Deletions, func(d model.Deletion) bool { return d.Cause != impact.PartRemoved }))
	isComplete := len(c.Unknown) == 0 &&
		!slices.ContainsFunc(c.Deletions, func(d model.Deletion) bool { return d.Takes != "" })
	switch {
	case isComplete:
		counts += fmt.Sprintf(", %d deleted", deleted)
	case deleted > 0:
		counts += fmt.Sprintf(", at least %d deleted", deleted)
	default:
		counts += "; what is deleted is not known"
	}
	return append(one(finding.PlanChanges.Passf("%s", counts).With(first(p, 20, lines)...)),
		unknownChanges(p, finding.PlanChanges, c.Unknown)...)
}
