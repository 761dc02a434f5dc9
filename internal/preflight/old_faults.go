package preflight

import (
	"fmt"
	"regexp"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// lineNumber matches the line in "file.yaml:12", which an unrelated edit can move.
var lineNumber = regexp.MustCompile(`:\d+\b`)

// faultOf identifies a fault in both commits.
func faultOf(f finding.Finding) string {
	return lineNumber.ReplaceAllString(fmt.Sprint(f.ID, f.File, f.Summary, f.Details), "")
}

// markOld marks the faults that the base commit has too, so that only new ones fail. The config is the same for both
// commits, so a fault of the config is never old. Neither is a deletion, since the base has none.
func markOld(findings, ofBase finding.List, configFile string) finding.List {
	old := map[string]finding.Status{}
	for _, f := range ofBase {
		old[faultOf(f)] = f.Status
	}
	for i, f := range findings {
		was := old[faultOf(f)]
		isOld := was == finding.Fail || was == finding.Warn && f.Status == finding.Warn
		if isOld && f.File != "" && f.File != configFile {
			findings[i].Status, findings[i].Old = finding.Warn, true
		}
	}
	return findings
}
