package check

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// A reference is a field of a Kustomization or HelmRelease that names another of Flux's objects.
type reference struct {
	from, to    scan.Ref
	file, field string
	// status is that of a certain fault in it.
	status finding.Status
}

// references finds each dependency, source and chart that does not exist, once.
func (j *judge) references() (findings finding.List) {
	exists := map[scan.Ref]bool{j.Tree.Root.Ref(): true, j.Tree.SourceRef(): true}
	for _, ref := range slices.Concat(j.Given.Objects, cmp.Or(j.Cluster, &Cluster{}).Objects) {
		exists[ref] = true
	}
	var all []reference
	var unread []scan.Ref
	// open is true if objects can come from somewhere that is not known. A build that fails is such a place.
	open := j.Cluster != nil && !j.Cluster.Listed
	for _, b := range j.builds {
		all = append(all, j.referencesOf(b)...)
		findings = append(findings, j.crossNamespace(b)...)
		open = open || b.Err != nil || b.Partial && !b.SourceUnknown
		if b.SourceUnknown {
			unread = append(unread, scan.SourceOf(b.Kustomization))
		}
		for _, o := range b.Objects {
			if isFluxKind(o) {
				for _, ref := range append(scan.Provides(o.Unstructured), o.Ref()) {
					exists[ref] = true
				}
			}
			open = open || o.GetKind() == "ResourceSet" || isFluxKind(o) && !o.Ref().IsKnown()
			if r, isRelease := scan.AsRelease(o); isRelease {
				all = append(all, referencesOfRelease(r, j.sharedStatus(b))...)
				findings = append(findings, j.chartPath(r, j.sharedStatus(b))...)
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
		case open && similarTo(r.to, exists) == "" || j.Cluster != nil && open:
			j.cannotKnow(unseenReference, fmt.Sprintf("%s refers to %s, which was not found", r.from, r.to))
		default:
			findings = append(findings, j.danglingReference(dangling[r.to], similarTo(r.to, exists), open))
		}
	}
	return findings
}

func (j *judge) referencesOf(b scan.Build) []reference {
	ks := b.Kustomization
	var all []reference
	if !j.isRoot(b) {
		all = append(all, reference{b.Ref(), scan.SourceOf(ks), b.File, "spec.sourceRef", j.sharedStatus(b)})
	}
	for i, d := range ks.Spec.DependsOn {
		to := scan.Ref{Kind: kustomizev1.KustomizationKind, Namespace: cmp.Or(d.Namespace, ks.Namespace), Name: d.Name}
		all = append(all, reference{b.Ref(), to, b.File, fmt.Sprintf("spec.dependsOn[%d]", i), j.sharedStatus(b)})
	}
	return all
}

func referencesOfRelease(r scan.Release, status finding.Status) []reference {
	field := "spec.chart.spec.sourceRef"
	if r.Chart == "" {
		field = "spec.chartRef"
	}
	all := []reference{{r.Ref(), r.Source, r.File, field, status}}
	for i, to := range r.DependsOn {
		all = append(all, reference{r.Ref(), to, r.File, fmt.Sprintf("spec.dependsOn[%d]", i), status})
	}
	return all
}

func (j *judge) danglingReference(uses []reference, similar string, open bool) finding.Finding {
	first, status, verb := uses[0], finding.Warn, "does not exist"
	var lines []string
	for _, r := range uses {
		place := at(r.file, j.places.ofField(r.file, r.from, r.field))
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
	return finding.BuildReference.Isf(status, "%s %s, and is named by %s", first.to, verb, finding.Count(len(uses), "object")).
		With(j.first(5, lines)...).At(first.file, j.places.ofField(first.file, first.from, first.field)).Fixf("%s", fix)
}

// similarTo returns an object of the same kind that is in another namespace, or whose name differs by a typo.
func similarTo(ref scan.Ref, exists map[scan.Ref]bool) string {
	var similar []string
	for other := range exists {
		typo := other.Namespace == ref.Namespace && levenshtein.Distance(other.Name, ref.Name, nil) <= min(2, len(ref.Name)/4)
		if other.Kind == ref.Kind && (other.Name == ref.Name || typo) {
			similar = append(similar, other.Namespace+"/"+other.Name)
		}
	}
	if similar == nil {
		return ""
	}
	return slices.Min(similar)
}

// crossNamespace applies the multi-tenant lockdown. A command with a cluster reports this as a stall.
func (j *judge) crossNamespace(b scan.Build) finding.List {
	source := scan.SourceOf(b.Kustomization)
	if j.Cluster != nil || source.Namespace == b.Kustomization.Namespace || !source.IsKnown() ||
		Arguments(j.Controller)["--no-cross-namespace-refs"] != "true" {
		return nil
	}
	line := j.places.ofField(b.File, b.Ref(), "spec.sourceRef")
	return finding.List{finding.BuildReference.Isf(j.status(b), "%s cannot read its source", b.Ref()).
		With("lockdown (--no-cross-namespace-refs) does not allow "+source.String()).At(b.File, line).
		Fixf("add a source to the Kustomization's own namespace, and refer to that one")}
}

// chartPath checks a chart that is in this repository.
func (j *judge) chartPath(r scan.Release, status finding.Status) finding.List {
	chart := path.Join(".", r.Chart)
	inChart := func(file string) bool { return file == chart || file == path.Join(chart, "Chart.yaml") }
	inSubmodule := func(dir string) bool { return strings.HasPrefix(chart+"/", dir+"/") }
	if r.Source != j.Tree.SourceRef() || r.Chart == "" || r.Encrypted || len(j.Tree.Source.Spec.Include) > 0 ||
		slices.ContainsFunc(j.Files.Paths(), inChart) || slices.ContainsFunc(j.Files.Submodules(), inSubmodule) {
		return nil
	}
	line := j.places.ofField(r.File, r.Ref(), "spec.chart.spec.chart")
	return finding.List{finding.BuildReference.Isf(status, "there is no chart in %s, the path in %s", chart, r.Ref()).
		At(r.File, line).Fixf("correct spec.chart.spec.chart in %s", at(r.File, line))}
}
