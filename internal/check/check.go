// Package check judges a repository by its files alone: whether Flux can apply it, what a change deletes, and
// whether an empty cluster can start from it. The commands that have a cluster use the same checks.
//
// A check fails only on what is certain. What the files do not show is unknown.
package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/startup"
)

// Subject is one cluster's part of a repository.
type Subject struct {
	Tree  *scan.Result
	Files scan.Files
	// Flux is the cluster's version of Flux; empty if the repository does not fix it.
	Flux string
	// CRDs are Flux's, if the root Kustomization may not contain them.
	CRDs []*apiextensionsv1.CustomResourceDefinition
	// Controller is the Deployment of kustomize-controller; nil if it is not known.
	Controller *appsv1.Deployment
	// Given is what the config supplies before Flux starts.
	Given startup.Given
	// Prerequisites describes the prerequisites that are part of Given.
	Prerequisites []string
	// Cluster is nil if there is none to ask.
	Cluster *Cluster
	// Verbose lists what the findings otherwise only count.
	Verbose bool
}

// Cluster is what a running command knows beyond the files. With one, only the root Kustomization can fail
// a check: Flux stalls on it, while a broken child leaves the rest working.
type Cluster struct {
	// Objects are the live objects of Flux's kinds, and Listed is true if those are all.
	Objects []scan.Ref
	Listed  bool
	// Applied are the objects that the run applies itself, before Flux does.
	Applied []scan.Ref
}

// A judge is a Subject, and what its checks share.
type judge struct {
	Subject
	builds      []scan.Build
	definitions scan.Definitions
	// suspended has the Kustomizations that Git suspends, and those that only they apply.
	suspended map[scan.Ref]bool
	places    places
	// unknowns has, for each kind of thing that cannot be known, a line for each.
	unknowns map[unknown][]string
}

// Tree returns all findings about a Subject.
func Tree(s Subject) finding.List {
	j := &judge{
		Subject: s, builds: s.Tree.Builds(), definitions: s.Tree.Definitions(), suspended: map[scan.Ref]bool{},
		places: newPlaces(s.Files), unknowns: map[unknown][]string{},
	}
	j.Given.AgeSecret = Arguments(s.Controller)["--sops-age-secret"]
	for _, b := range j.builds {
		j.suspended[b.Ref()] = j.suspended[b.Ref()] || b.Kustomization.Spec.Suspend
		for _, o := range b.Objects {
			if j.suspended[b.Ref()] && scan.IsKustomization(o) {
				j.suspended[o.Ref()] = true
			}
		}
	}
	faults := slices.Concat(
		j.failedBuilds(), j.variables(), j.schemas(), j.ciphertexts(), j.references(), j.duplicates(), j.missing(),
	)
	return slices.Concat(j.summary(faults), mergeAlike(faults), j.start(), j.unknown())
}

// status returns how serious a certain fault in a build is.
func (j *judge) status(b scan.Build) finding.Status {
	if j.Cluster != nil && !j.isRoot(b) || j.Cluster == nil && j.suspended[b.Ref()] {
		return finding.Warn
	}
	return finding.Fail
}

// sharedStatus is status for a fault that lies between Kustomizations, and does not stop the root one.
func (j *judge) sharedStatus(b scan.Build) finding.Status {
	if j.Cluster != nil {
		return finding.Warn
	}
	return j.status(b)
}

func (j *judge) isRoot(b scan.Build) bool { return b.Ref() == j.Tree.Root.Ref() }

func (j *judge) summary(faults finding.List) finding.List {
	if j.Cluster != nil || len(faults.Failures()) > 0 {
		return nil
	}
	built, objects := 0, 0
	for _, b := range j.builds {
		if b.Err == nil && !b.SourceUnknown {
			built, objects = built+1, objects+len(b.Objects)
		}
	}
	return finding.List{finding.BuildRoot.Passf("built %s, with %s",
		finding.Count(built, "Kustomization"), finding.Count(objects, "object"))}
}

// mergeAlike makes one finding of those with one cause: the same evidence in one place, as in a base that many
// Kustomizations share, or in many places, as after one patch.
func mergeAlike(findings finding.List) (merged finding.List) {
	const manyPlaces = 4
	type cause struct {
		id            finding.ID
		evidence, fix string
	}
	groups := map[cause]finding.List{}
	causeOf := func(f finding.Finding) cause {
		return cause{f.ID, cmp.Or(strings.Join(f.Details, "\n"), f.Summary), f.Fix}
	}
	for _, f := range findings {
		groups[causeOf(f)] = append(groups[causeOf(f)], f)
	}
	for _, f := range findings {
		group := groups[causeOf(f)]
		delete(groups, causeOf(f))
		var places []string
		byPlace := map[string]finding.List{}
		for _, member := range group {
			place := at(member.File, member.Line)
			if byPlace[place] == nil {
				places = append(places, place)
			}
			byPlace[place] = append(byPlace[place], member)
		}
		if len(places) >= manyPlaces {
			merged = append(merged, mergeInto(group).With("also in "+strings.Join(finding.First(5, places[1:]), ", ")))
			continue
		}
		for _, place := range places {
			merged = append(merged, mergeInto(byPlace[place]))
		}
	}
	return merged
}

// mergeInto returns the most serious finding of a group, with the number of the others.
func mergeInto(group finding.List) finding.Finding {
	f := append(group.Failures(), group...)[0]
	if len(group) > 1 {
		f.Summary += fmt.Sprintf(" (and %d more with the same cause)", len(group)-1)
	}
	return f
}

// at writes a place as editors read it.
func at(file string, line int) string {
	if line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}

func nameOf(o scan.Object) string { return ssautils.FmtUnstructured(o.Unstructured) }

// names lists a few Kustomizations or HelmReleases. It leaves out the kind of a Kustomization, and Flux's namespace.
func (j *judge) names(most int, refs []scan.Ref) string {
	var names []string
	for _, ref := range refs {
		name := strings.TrimPrefix(ref.String(), kustomizev1.KustomizationKind+" ")
		names = append(names, strings.TrimPrefix(name, j.Tree.Root.Kustomization.Namespace+"/"))
	}
	return strings.Join(j.first(most, names), ", ")
}

func (j *judge) first(most int, lines []string) []string {
	if j.Verbose {
		return lines
	}
	return finding.First(most, lines)
}
