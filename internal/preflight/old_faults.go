package preflight

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// incidental matches what an unrelated edit can change in a finding: a line's number, a count, and a chart's version.
var incidental = regexp.MustCompile(`:\d+\b|\d+ (?:encrypted )?objects?|(chart \S+) v?\d+\.\d+\S*`)

// A fault is one problem of a finding, in words that are the same in both commits.
type fault struct {
	id              finding.ID
	summary, detail string
}

// faultsOf returns the summary of a finding, and then each detail.
// It leaves out the name of a file that may have moved.
func faultsOf(f finding.Finding, file string) (faults []fault) {
	lasting := func(text string) string {
		return incidental.ReplaceAllString(strings.ReplaceAll(text, file, ""), "$1")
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
		for _, one := range slices.Concat(faultsOf(f, ""), faultsOf(f, f.File)) {
			if old[one] != finding.Fail {
				old[one] = f.Status
			}
		}
	}
	for i, f := range whole {
		isOld := func(one fault) bool { return old[one] == finding.Fail || old[one] == f.Status }
		inPlace, moved, allOld := faultsOf(f, ""), faultsOf(f, f.File), true
		for k := range inPlace {
			allOld = allOld && (isOld(inPlace[k]) || isOld(moved[k]))
		}
		if allOld && mayBeOld(f, target) && !isCopy(f, whole, ofBase) {
			findings[i].Status, findings[i].Old = finding.Warn, true
		}
	}
	return findings
}

// isCopy reports whether a finding repeats an old one in another file, while that one stays.
func isCopy(f finding.Finding, now, ofBase finding.List) bool {
	summary := faultsOf(f, f.File)[0]
	isAlike := func(other finding.Finding) bool { return other.ID == f.ID && faultsOf(other, other.File)[0] == summary }
	alike := kube.Where(ofBase, isAlike)
	wasHere := slices.ContainsFunc(alike, func(other finding.Finding) bool { return other.File == f.File })
	return !wasHere && len(kube.Where(now, isAlike)) > len(alike)
}
