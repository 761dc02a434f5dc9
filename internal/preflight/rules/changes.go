package rules

import (
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model"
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
	counts := fmt.Sprintf("since %.7s: %s added, %d changed", c.Base, finding.Count(c.Count(model.Added), "object"), c.Count(model.Changed))
	if c.Unseen == nil {
		return one(finding.PlanChanges.Passf("%s, %d deleted", counts, len(c.Deletions)).With(first(p, 20, lines)...))
	}
	if len(c.Deletions) > 0 {
		counts += fmt.Sprintf(", %d deleted", len(c.Deletions))
	}
	return finding.List{
		finding.PlanChanges.Passf("%s", counts).With(first(p, 20, lines)...),
		finding.PlanChanges.Unknownf("it is not known what Helm changes or deletes in %s whose chart was not rendered",
			finding.Count(len(c.Unseen), "changed release")).With(names(p, 10, c.Unseen)),
	}
}
