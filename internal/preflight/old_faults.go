package preflight

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// incidental matches what an unrelated edit can change in a finding: a line's number, a count, and a chart's version.
var incidental = regexp.MustCompile(`:\d+\b|\d+ objects?|(chart \S+) v?\d+\.\d+\S*`)

// A fault is one problem of a finding, in words that are the same in both commits, also after its file has moved.
type fault struct {
	id              finding.ID
	summary, detail string
}

func faultsOf(f finding.Finding) (faults []fault) {
	lasting := func(text string) string {
		return incidental.ReplaceAllString(strings.ReplaceAll(text, f.File, ""), "$1")
	}
	for _, detail := range append([]string{""}, f.Details...) {
		faults = append(faults, fault{f.ID, lasting(f.Summary), lasting(detail)})
	}
	return faults
}

// mayBeOld leaves out a fault of the config, which is the same for both commits. One with no file may be such a fault,
// unless it is in the build of a cluster that the base commit describes.
func mayBeOld(f finding.Finding, target Target) bool {
	if f.Status != finding.Fail && f.Status != finding.Warn {
		return false
	}
	if f.File != "" {
		return f.File != target.Config.File
	}
	ofBuilds := []finding.ID{finding.BuildRoot, finding.BuildChild, finding.StartDeadlock}
	return target.Before != nil && slices.Contains(ofBuilds, f.ID)
}

// markOld marks the findings whose faults the base commit has too, so that only new ones fail.
// A deletion is never old, since the base has none. Whole has the same findings, and like ofBase has all their details.
func markOld(findings, whole, ofBase finding.List, target Target) finding.List {
	old := map[fault]finding.Status{}
	for _, f := range ofBase {
		for _, one := range faultsOf(f) {
			if old[one] != finding.Fail {
				old[one] = f.Status
			}
		}
	}
	for i, f := range whole {
		isNew := func(one fault) bool {
			return old[one] != finding.Fail && (old[one] != finding.Warn || f.Status != finding.Warn)
		}
		if mayBeOld(f, target) && !slices.ContainsFunc(faultsOf(f), isNew) {
			findings[i].Status, findings[i].Old = finding.Warn, true
		}
	}
	return findings
}
