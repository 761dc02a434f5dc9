package rules

import (
	"path"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// ChartAddresses finds two common mistakes in the address of a chart that could not be fetched.
func (Catalog) ChartAddresses() Rule {
	return Rule{IDs: []finding.ID{finding.BuildChart}, For: Check, Needs: Tree, Run: chartAddresses}
}

func chartAddresses(p *Pass) (findings finding.List) {
	e := whatExists(p)
	for _, r := range p.Tree.Releases {
		source := e.objects[targetOf(r.Source.Kind, r.Source.Namespace, r.Source.Name)]
		if r.Unknown == nil || r.Source.Kind != sourcev1.HelmRepositoryKind || source.Unstructured == nil {
			continue
		}
		url := strings.TrimSuffix(source.Field("spec.url"), "/")
		isOCI := strings.HasPrefix(url, sourcev1.OCIRepositoryPrefix)
		var f finding.Finding
		switch {
		case !isOCI && strings.Contains(r.Chart, "/") && !isHidden(r.Chart):
			f = finding.BuildChart.Newf("%s asks for the chart %s, but a name in an index has no slash", r.Ref(), r.Chart).
				Fixf("write %s", path.Base(r.Chart))
		// An owner may have the name of its chart, as in host/web/web. So only a longer path counts.
		case isOCI && strings.Count(url, "/") > 3 && path.Base(url) == r.Chart:
			f = finding.BuildChart.Newf("%s asks for the chart %s/%s, which has its name twice", r.Ref(), url, r.Chart).
				Fixf("remove the chart's name from the URL of %s", r.Source)
		default:
			continue
		}
		findings = append(findings, reportRelease(p, r, "spec.chart.spec.chart", Possible, f))
	}
	return findings
}
