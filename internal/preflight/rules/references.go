package rules

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// References finds each dependency, source and chart that does not exist, once.
func (Catalog) References() Rule {
	return Rule{IDs: []finding.ID{finding.BuildReference, finding.BuildUnknown}, Needs: Tree, Run: references}
}

// A reference is a field of a Kustomization or HelmRelease that names another of Flux's objects.
type reference struct {
	from, to    scan.Ref
	file, field string
	// status is that of a certain fault in it.
	status finding.Status
}

func references(p *Pass) (findings finding.List) {
	exists := map[scan.Ref]bool{p.Tree.Root.Ref(): true, p.Tree.SourceRef(): true}
	for _, ref := range p.Given.Objects {
		exists[ref] = true
	}
	if p.HasCluster() {
		for _, o := range p.Cluster.Objects.Value {
			exists[scan.RefOf(o)] = true
		}
	}
	var all []reference
	var unread []scan.Ref
	// open is true if objects can come from somewhere that is not known. A build that fails is such a place.
	// A remote base can bring any object too, but it seldom brings a source or a Kustomization.
	open, remote := p.HasCluster() && !seesAllObjects(p), false
	for _, b := range p.Tree.Builds() {
		all = append(all, referencesOf(p, b)...)
		open = open || b.Err != nil || b.Partial && !b.SourceUnknown && len(b.Objects) == 0
		remote = remote || b.Partial && !b.SourceUnknown
		if b.SourceUnknown {
			unread = append(unread, scan.SourceOf(b.Kustomization))
		}
		for _, o := range b.Objects {
			if o.IsFluxKind() {
				for _, ref := range append(scan.Provides(o.Unstructured), o.Ref()) {
					exists[ref] = true
				}
			}
			open = open || o.GetKind() == "ResourceSet" || o.IsFluxKind() && !o.Ref().IsKnown()
			if r, isRelease := scan.AsRelease(o); isRelease {
				all = append(all, referencesOfRelease(r, p.Severity(b, Shared))...)
				findings = append(findings, chartPath(p, r, p.Severity(b, Shared))...)
			}
		}
	}
	open = open || slices.ContainsFunc(unread, func(source scan.Ref) bool { return exists[source] })
	dangling := map[scan.Ref][]reference{}
	all = slices.DeleteFunc(all, func(r reference) bool { return exists[r.to] || !r.to.IsKnown() || r.to.Name == "" })
	for _, r := range all {
		dangling[r.to] = append(dangling[r.to], r)
	}
	for _, r := range all {
		// A missing source hides what its Kustomizations would apply, so it is the only certain fault.
		open := open || len(unread) > 0 && !slices.Contains(unread, r.to)
		switch {
		case dangling[r.to][0] != r:
		case open && similarTo(r.to, exists) == "" || p.HasCluster() && open:
			findings = append(findings, unseenReference.about(fmt.Sprintf("%s refers to %s, which was not found", r.from, r.to)))
		default:
			findings = append(findings, danglingReference(p, dangling[r.to], similarTo(r.to, exists), open || remote))
		}
	}
	return findings
}

func referencesOf(p *Pass, b scan.Build) []reference {
	ks := b.Kustomization
	var all []reference
	if !isRoot(p, b) {
		all = append(all, reference{b.Ref(), scan.SourceOf(ks), b.File, "spec.sourceRef", p.Severity(b, Shared)})
	}
	for i, d := range ks.Spec.DependsOn {
		to := scan.RefTo(kustomizev1.KustomizationKind, cmp.Or(d.Namespace, ks.Namespace), d.Name)
		all = append(all, reference{b.Ref(), to, b.File, fmt.Sprintf("spec.dependsOn[%d]", i), p.Severity(b, Shared)})
	}
	return all
}

func referencesOfRelease(r scan.Release, status finding.Status) []reference {
	field := "spec.chart.spec.sourceRef"
	if r.Chart == "" {
		field = "spec.chartRef"
	}
	var all []reference
	if r.URL == "" {
		all = append(all, reference{r.Ref(), r.Source, r.File, field, status})
	}
	for i, to := range r.DependsOn {
		all = append(all, reference{r.Ref(), to, r.File, fmt.Sprintf("spec.dependsOn[%d]", i), status})
	}
	return all
}

func danglingReference(p *Pass, uses []reference, similar string, open bool) finding.Finding {
	use, status, verb := uses[0], finding.Warn, "does not exist"
	var lines []string
	for _, r := range uses {
		place := Place{r.file, p.Places.OfField(r.file, r.from, r.field)}
		lines = append(lines, fmt.Sprintf("%s of %s, in %s", r.field, r.from, place))
		if r.status == finding.Fail && !open {
			status = finding.Fail
		}
	}
	if open {
		verb = "may not exist"
	}
	fix := "correct the name, or add that object to a Kustomization"
	if similar != "" {
		fix += "; did you mean " + similar + "?"
	}
	fix = cmp.Or(unlistedFiles(p).fixFor(targetOf(use.to.Kind, use.to.Namespace, use.to.Name)), fix)
	return finding.BuildReference.
		Isf(status, "%s %s, and is named by %s", use.to, verb, finding.Count(len(uses), "object")).
		With(first(p, 5, lines)...).At(use.file, p.Places.OfField(use.file, use.from, use.field)).Fixf("%s", fix)
}

// similarTo returns an object of the same kind that is in another namespace, or whose name differs by a typo.
func similarTo(ref scan.Ref, exists map[scan.Ref]bool) string {
	var similar []string
	for other := range exists {
		typo := other.Namespace == ref.Namespace && levenshtein.Distance(other.Name, ref.Name, nil) <= min(2, len(ref.Name)/4)
		if other.Group == ref.Group && other.Kind == ref.Kind && (other.Name == ref.Name || typo) {
			similar = append(similar, other.Namespace+"/"+other.Name)
		}
	}
	if similar == nil {
		return ""
	}
	return slices.Min(similar)
}

// chartPath checks a chart that is in this repository.
func chartPath(p *Pass, r scan.Release, status finding.Status) finding.List {
	chart := path.Join(".", r.Chart)
	inChart := func(file string) bool { return file == chart || file == path.Join(chart, "Chart.yaml") }
	inSubmodule := func(dir string) bool { return strings.HasPrefix(chart+"/", dir+"/") }
	if r.Source != p.Tree.SourceRef() || r.Chart == "" || r.Encrypted || len(p.Tree.Source.Spec.Include) > 0 ||
		slices.ContainsFunc(p.Tree.Files.Submodules(), inSubmodule) {
		return nil
	}
	at, paths := p.Field(r.Object, "spec.chart.spec.chart"), p.Tree.Files.Paths()
	i := slices.IndexFunc(paths, inChart)
	if i < 0 {
		return one(finding.BuildReference.Isf(status, "there is no chart in %s, the path in %s", chart, r.Ref()).
			At(at.File, at.Line).Fixf("correct spec.chart.spec.chart in %s", at))
	}
	if ignored, _ := scan.Ignored(p.Tree.Files, p.Tree.Source, paths[i]); ignored { // the build has read the same rules
		return one(finding.BuildReference.Isf(status, "the source leaves out %s, the chart of %s", chart, r.Ref()).
			At(at.File, at.Line).Fixf("include it in .sourceignore, or in the source's ignore or sparseCheckout"))
	}
	return nil
}
