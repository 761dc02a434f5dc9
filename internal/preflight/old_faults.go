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

// markOld marks the findings whose faults the base commit has too, so that only new ones fail. The config is the same
// for both commits, so a fault of the config is never old. Neither is a deletion, since the base has none.
// Whole has the same findings, and like ofBase has all their details.
func markOld(findings, whole, ofBase finding.List, configFile string) finding.List {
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
		if f.File != "" && f.File != configFile && !slices.ContainsFunc(faultsOf(f), isNew) {
			findings[i].Status, findings[i].Old = finding.Warn, true
		}
	}
	return findings
}
