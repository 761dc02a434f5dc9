package check

import (
	"maps"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/finding"
)

// An unknown is a kind of thing that the files do not show.
type unknown int

const (
	otherSource unknown = iota
	partialBuild
	unreadChart
	hiddenValues
	noSchema
	unseenReference
)

func (u unknown) describe(count int) string {
	switch u {
	case otherSource:
		return finding.Count(count, "Kustomization") + " with another source or cluster"
	case partialBuild:
		return finding.Count(count, "Kustomization") + " with remote or encrypted parts"
	case unreadChart:
		return "the contents of " + finding.Count(count, "chart")
	case hiddenValues:
		return finding.Count(count, "object") + " with encrypted or outside values"
	case noSchema:
		return finding.Count(count, "object") + " whose CRD is not in the repository"
	default:
		return finding.Count(count, "reference") + " that such parts may resolve"
	}
}

func (j *judge) cannotKnow(u unknown, line string) { j.unknowns[u] = append(j.unknowns[u], line) }

// unknown sums up, in one line, what the other checks could not see.
func (j *judge) unknown() finding.List {
	if j.Cluster != nil {
		return j.unknownBuilds()
	}
	var parts, details []string
	for _, u := range slices.Sorted(maps.Keys(j.unknowns)) {
		parts = append(parts, u.describe(len(j.unknowns[u])))
		if j.Verbose {
			details = append(details, slices.Compact(slices.Sorted(slices.Values(j.unknowns[u])))...)
		}
	}
	if parts == nil {
		return nil
	}
	return finding.List{finding.BuildUnknown.Unknownf("not checked: %s", strings.Join(parts, "; ")).With(details...)}
}

// unknownBuilds is all that a command with a cluster says about it: the cluster shows the rest.
func (j *judge) unknownBuilds() finding.List {
	var lines []string
	for _, b := range j.Tree.Children {
		if b.Err == nil && b.Unknown != "" {
			lines = append(lines, b.Kustomization.Namespace+"/"+b.Kustomization.Name+": "+b.Unknown)
		}
	}
	if lines == nil {
		return nil
	}
	return finding.List{finding.BuildChild.Unknownf("%s cannot be built in full from here",
		finding.Count(len(lines), "Kustomization")).With(j.first(5, lines)...)}
}
