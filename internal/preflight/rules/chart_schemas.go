package rules

import (
	"regexp"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// ChartSchemas finds the objects of a chart that the API server rejects. It judges only a release with no Doubt.
func (Catalog) ChartSchemas() Rule {
	return Rule{IDs: []finding.ID{finding.BuildSchema}, For: Check, Needs: Tree, Run: chartSchemas}
}

// onlyForApply matches what only server-side apply rejects. Whether Helm uses that depends on the release's history.
var onlyForApply = regexp.MustCompile(`not declared in schema|unknown field|duplicate entries`)

func chartSchemas(p *Pass) (findings finding.List) {
	validator := newValidator(p)
	for _, r := range p.Tree.Releases {
		for _, o := range slices.Concat(r.Objects, r.Hooks) {
			// A CRD is large, and what usually fails in one is its old API version.
			if r.Doubt != "" || ssautils.IsCRD(o.Unstructured) && o.GroupVersionKind().Version == "v1" {
				continue
			}
			v, certainty := validator.Judge(withoutNulls(o)), Possible
			var lines []string
			if v.VersionCertain {
				lines, certainty = []string{v.Version}, Certain
			} else if v.Version != "" && scan.IsBuiltIn(o.GroupVersionKind().Group) {
				lines = []string{o.GetAPIVersion() + ": " + v.Version}
			}
			for _, problem := range slices.Concat(v.Rejected, v.Doubtful, v.Dropped) {
				lines = append(lines, problem.Text)
				if slices.Contains(v.Rejected, problem) && !onlyForApply.MatchString(problem.Text) {
					certainty = Certain
				}
			}
			if lines == nil {
				continue
			}
			verb := "rejects"
			if certainty == Possible {
				verb = "may reject or ignore fields of"
			}
			f := finding.BuildSchema.Newf("the API server %s %s, from chart %s of %s", verb, nameOf(o), r.Name, r.Ref()).
				With(first(p, 5, lines)...).Fixf("correct the values that set those fields, or choose another version of the chart")
			findings = append(findings, reportRelease(p, r, "spec.values", certainty, f))
		}
	}
	return findings
}

// withoutNulls returns a copy without the keys that have no value. Templates leave many, and they mean nothing.
func withoutNulls(o scan.Object) scan.Object {
	var drop func(value any)
	drop = func(value any) {
		items, _ := value.([]any)
		for _, item := range items {
			drop(item)
		}
		fields, _ := value.(map[string]any)
		for key, inner := range fields {
			if drop(inner); inner == nil {
				delete(fields, key)
			}
		}
	}
	o.Unstructured = o.DeepCopy()
	drop(o.Object)
	return o
}
