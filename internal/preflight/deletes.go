package preflight

import (
	"slices"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/impact"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// deletes is the one rule that no run deletes the user's objects.
func deletes(s subject) (findings finding.List) {
	if caused := s.plan.Deletions.Caused; len(caused) > 0 {
		f := finding.PlanDeletes.Failf("after this run, Flux %s", wouldDelete(caused)).
			With(deletionLines(50, caused)...).
			Fixf("change the options so that Flux still sees their files; to delete them on purpose, add --allow %s",
				finding.PlanDeletes)
		findings = one(f)
		if s.plan.Moves && slices.Contains(s.Config.Allow, finding.SyncTarget) {
			findings = findings.Waive([]finding.ID{finding.PlanDeletes})
		}
	}
	if waiting := s.plan.Deletions.Waiting; len(waiting) > 0 {
		findings = append(findings, finding.PlanDeletes.
			Warnf("when it applies what is in Git now, Flux %s", wouldDelete(waiting)).
			With(deletionLines(50, waiting)...).
			Fixf("if that is not intended, restore their files in Git before Flux applies it"))
	}
	if err := s.Cluster.Objects.Err; err != nil && s.plan.Commits() && s.Install.Root != nil {
		findings = append(findings, finding.PlanDeletes.
			Unknownf("Kustomizations outside namespace %s were not checked for deletions: %v", s.Install.Namespace,
				err))
	}
	return findings
}

func wouldDelete(deletions []impact.Deletion) string {
	verb := "may delete "
	if slices.ContainsFunc(deletions, func(d impact.Deletion) bool { return d.Certain }) {
		verb = "would delete "
	}
	return verb + finding.Count(len(deletions), "object") + " of yours"
}

func deletionLines(most int, deletions []impact.Deletion) (lines []string) {
	for _, d := range deletions {
		line := ssautils.FmtObjMetadata(d.ID)
		if notes := plan.Explain(d); notes != nil {
			line += " (" + strings.Join(notes, "; ") + ")"
		}
		lines = append(lines, line)
	}
	return finding.First(most, lines)
}
