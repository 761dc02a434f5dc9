package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Charts reports each HelmRelease whose chart does not exist, rejects its values or does not render.
func (Catalog) Charts() Rule {
	return Rule{IDs: []finding.ID{finding.BuildChart, finding.BuildUnknown}, For: Check, Needs: Tree, Run: charts}
}

func charts(p *Pass) (findings finding.List) {
	var rendered, objects int
	for _, r := range p.Tree.Releases {
		switch {
		case r.Err != nil:
			findings = append(findings, reportRelease(p, r, r.ErrField, Certain, failedRelease(r)))
		case errors.Is(r.Unknown, chart.ErrNotCached):
			findings = append(findings, uncachedChart.about(fmt.Sprintf("%s: %v", r.Ref(), r.Unknown)))
		case r.Unknown != nil:
			findings = append(findings, unreadChart.about(fmt.Sprintf("%s: %v", r.Ref(), r.Unknown)))
		default:
			rendered, objects = rendered+1, objects+len(r.CRDs)+len(r.Objects)
		}
		if r.IsRendered() && r.Doubt != "" {
			findings = append(findings, doubtfulChart.about(fmt.Sprintf("%s: %s", r.Ref(), r.Doubt)))
		}
		for _, k := range kube.Where(r.Objects, scan.IsKustomization) {
			findings = append(findings, otherSource.about(fmt.Sprintf("%s: the chart of %s brings it", k.Ref(), r.Ref())))
		}
	}
	if rendered == 0 {
		return findings
	}
	return append(findings, finding.BuildChart.Passf("rendered %s, with %s",
		finding.Count(rendered, "HelmRelease"), finding.Count(objects, "object")))
}

func failedRelease(r scan.Rendering) finding.Finding {
	lines := strings.Split(strings.TrimSpace(r.Err.Error()), "\n")
	switch {
	case errors.Is(r.Err, model.ErrValues):
		return finding.BuildChart.Newf("chart %s rejects the values of %s", r.Name, r.Ref()).With(lines[1:]...).
			Fixf("correct the values; `helm show values` lists those of the chart")
	case r.ErrField == "spec.valuesFrom":
		return finding.BuildChart.Newf("the values of %s cannot be read", r.Ref()).With(lines...).
			Fixf("correct spec.valuesFrom, or the object that it refers to")
	case r.Name == "":
		return finding.BuildChart.Newf("the chart of %s cannot be used", r.Ref()).With(lines...).
			Fixf("correct the chart's name or version, or the address in %s", cmp.Or(r.URL, r.Source.String()))
	}
	return finding.BuildChart.Newf("chart %s does not render for %s", r.Name, r.Ref()).With(finding.First(8, lines)...).
		Fixf("correct the values or the post-renderers, or the template that the message names")
}

// reportRelease gives a finding about a release its severity, and the place of a field of the HelmRelease.
func reportRelease(p *Pass, r scan.Rendering, field string, c Certainty, f finding.Finding) finding.Finding {
	if suspended, _, _ := unstructured.NestedBool(r.Unstructured.Object, "spec", "suspend"); suspended {
		c = Possible
	}
	builds := p.Tree.Builds()
	i := slices.IndexFunc(builds, func(b scan.Build) bool { return b.Ref() == r.In })
	at := p.Field(r.Object, field)
	f.Summary += ", in " + at.String()
	return p.Report(builds[i], at, c, f)
}
