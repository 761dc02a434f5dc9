package rules

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/model/validate"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// Schemas finds the objects that the API server rejects: by its own answer to a dry run where there is one, and else
// by the schemas of Kubernetes, of Flux and of the repository's CRDs.
func (Catalog) Schemas() Rule {
	return Rule{
		IDs:   []finding.ID{finding.BuildSchema, finding.BuildAPIVersions, finding.BuildUnknown},
		Needs: Tree,
		Run:   schemas,
	}
}

func schemas(p *Pass) (findings finding.List) {
	validator := newValidator(p)
	answers := map[*unstructured.Unstructured]plan.DryRun{}
	if p.HasCluster() {
		for _, answer := range p.Plan.Evidence.Root {
			answers[answer.Unstructured] = answer
		}
	}
	absent := absentControllers(p)
	for _, b := range p.Tree.Builds() {
		for _, o := range kube.Where(b.Objects, isJudged) {
			if p.HasCluster() && isRoot(p, b) && p.Plan.IsFlux(o) && !o.IsFluxKind() {
				continue // the rule Admission has the dry runs of these
			}
			v := validator.Judge(o)
			if isFor(absent, o) {
				v.Version = "" // no version is served, and the rule Controllers says so
			}
			answer, asked := answers[o.Unstructured]
			if asked && p.Definitions[o.GroupVersionKind().GroupKind()] == nil {
				v = withAnswer(v, answer)
			}
			findings = append(findings, describeVerdict(p, b, o, v)...)
		}
	}
	return findings
}

// withAnswer lets the cluster overrule a schema, since its Kubernetes may be another version.
func withAnswer(v validate.Verdict, answer plan.DryRun) validate.Verdict {
	switch kube.Classify(answer.Err) {
	case kube.Accepted:
		v.Rejected, v.Doubtful, v.Version = nil, nil, ""
	case kube.Malformed:
		var field string
		if expected := slices.Concat(v.Rejected, v.Doubtful); len(expected) > 0 {
			field = expected[0].Field
		}
		v.Rejected, v.Doubtful = []scan.Problem{{Field: field, Text: answer.Err.Error()}}, nil
	}
	return v
}

func describeVerdict(p *Pass, b scan.Build, o scan.Object, v validate.Verdict) (findings finding.List) {
	if o.Encrypted {
		findings = one(hiddenValues.about(nameOf(o) + " in " + o.File + " has values that are encrypted, or are not in Git"))
	} else if v.NoSchema {
		findings = one(noSchema.about("no CRD for " + o.GetKind() + " " + o.GetAPIVersion()))
	}
	add := func(certainty Certainty, f finding.Finding, problems ...scan.Problem) {
		var lines []string
		for _, problem := range problems {
			lines = append(lines, problem.Text)
		}
		at := p.Field(o, problems[0].Field)
		f.Summary += " in " + at.String()
		findings = append(findings, p.Report(b, at, certainty, f.With(first(p, 5, lines)...)))
	}
	// The conversion of an upgrade says more about the files that it could not convert.
	refused := slices.ContainsFunc(p.Notes, func(f finding.Finding) bool { return f.ID == finding.BuildAPIVersions })
	onlyAsked := p.Versions.Unconverted && !v.VersionCertain // flux.behaviour lists these
	if v.Version != "" && (!refused && !onlyAsked || !o.IsFluxKind()) {
		certainty, fix := Possible, "change its apiVersion, and any fields that differ in the new version"
		if v.VersionCertain {
			certainty = Certain
		}
		if o.IsFluxKind() {
			fix = "use a version that this Flux serves; `flux migrate -f .` updates old ones"
		}
		add(certainty, finding.BuildAPIVersions.Newf("%s has the API version %s", nameOf(o), o.GetAPIVersion()).
			Fixf("%s", fix),
			scan.Problem{Field: "apiVersion", Text: v.Version})
		if v.VersionCertain && isServedNow(p, o) { // the run would break it, in any Kustomization
			findings[len(findings)-1].Status = finding.Fail
		}
	}
	if len(v.Rejected) > 0 {
		add(Certain, finding.BuildSchema.Newf("the API server rejects %s", nameOf(o)).
			Fixf("correct %s", fieldsOf(v.Rejected)),
			v.Rejected...)
	}
	if len(v.Doubtful) > 0 {
		add(Possible, finding.BuildSchema.Newf("the API server may reject %s", nameOf(o)).
			Fixf("correct %s", fieldsOf(v.Doubtful)), v.Doubtful...)
	}
	if len(v.Dropped) > 0 {
		add(Possible, finding.BuildSchema.Newf("Flux will ignore unknown fields of %s", nameOf(o)).
			Fixf("check the spelling and indentation of each field, or remove it"), v.Dropped...)
	}
	return findings
}

// isServedNow reports whether the cluster serves the API version of an object of one of Flux's kinds.
func isServedNow(p *Pass, o scan.Object) bool {
	kind, ofFlux := flux.KindOf(o.GroupVersionKind().GroupKind())
	if p.Command != Install || !ofFlux {
		return false
	}
	live := p.Cluster.CRD(kind.CRD())
	return live != nil && apihelpers.HasServedCRDVersion(live, o.GroupVersionKind().Version)
}

func fieldsOf(problems []scan.Problem) string {
	if len(problems) > 1 || problems[0].Field == "" {
		return "the fields that are listed"
	}
	return problems[0].Field
}
