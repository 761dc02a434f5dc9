package rules

import (
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// An unknown is a kind of thing that the files do not show.
type unknown string

const (
	otherSource     unknown = "source"
	partialBuild    unknown = "build"
	unreadChart     unknown = "chart"
	uncachedChart   unknown = "cache"
	doubtfulChart   unknown = "release"
	hiddenValues    unknown = "values"
	noSchema        unknown = "schema"
	unseenReference unknown = "reference"
)

func (u unknown) describe(count int) string {
	switch u {
	case otherSource:
		return finding.Count(count, "Kustomization") + " with another source or cluster"
	case partialBuild:
		return finding.Count(count, "Kustomization") + " with remote or encrypted parts"
	case unreadChart:
		return "the contents of " + finding.Count(count, "chart")
	case uncachedChart:
		return "the charts of " + finding.Count(count, "HelmRelease") + " (add --fetch to download them)"
	case doubtfulChart:
		return "the objects of " + finding.Count(count, "HelmRelease") + " with hidden inputs or lookups"
	case hiddenValues:
		return "the fields of " + finding.Count(count, "object") + " whose values are encrypted, or are not in Git"
	case noSchema:
		return finding.Count(count, "object") + " whose CRD was not found"
	default:
		return finding.Count(count, "reference") + " that such parts may resolve"
	}
}

// about returns a finding that SumUpUnknown will count.
func (u unknown) about(line string) finding.Finding {
	return finding.BuildUnknown.Unknownf("%s", u).With(line)
}

// SumUpUnknown replaces what the rules could not see with one finding. With a cluster it drops that,
// because the cluster shows the rest.
func SumUpUnknown(p *Pass, findings finding.List) finding.List {
	isUnknown := func(f finding.Finding) bool { return f.ID == finding.BuildUnknown }
	others, unknowns := slices.DeleteFunc(slices.Clone(findings), isUnknown), kube.Where(findings, isUnknown)
	var parts, details []string
	for _, u := range []unknown{
		otherSource, partialBuild, uncachedChart, unreadChart, doubtfulChart, hiddenValues, noSchema, unseenReference,
	} {
		var lines []string
		for _, f := range unknowns {
			if f.Summary == string(u) {
				lines = append(lines, f.Details...)
			}
		}
		if lines != nil {
			parts = append(parts, u.describe(len(lines)))
		}
		if p.Config.Verbose {
			details = append(details, unique(lines)...)
		}
	}
	if parts == nil || p.HasCluster() {
		return others
	}
	return append(others, finding.BuildUnknown.Unknownf("not checked: %s", strings.Join(parts, "; ")).With(details...))
}
