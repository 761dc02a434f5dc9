package check

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	ssautils "github.com/fluxcd/pkg/ssa/utils"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/impact"
	"github.com/fluxstrap/fluxstrap/internal/operator"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// Comparison is what changes in a cluster that moves from the base commit to the files.
type Comparison struct {
	Base      string     `json:"base"`
	Added     int        `json:"added"`
	Changed   int        `json:"changed"`
	Deletions []Deletion `json:"deletions"`
}

// Deletion is an object that Flux will or may delete.
type Deletion struct {
	Object  string `json:"object"`
	Certain bool   `json:"certain"`
	// Via starts with the Kustomization that prunes. Each later object is deleted, and takes the next with it.
	Via []string `json:"via"`
}

func (d Deletion) String() string {
	verb := "pruned by "
	if !d.Certain {
		verb = "may be pruned by "
	}
	text := d.Object + ": " + verb + d.Via[0]
	if len(d.Via) > 1 {
		text += ", which deletes " + strings.Join(d.Via[1:], " → ")
	}
	return text
}

type change struct {
	before, after *scan.Result
	applied       *impact.Applied
	commit        string
	// operator is true if a FluxInstance describes the cluster after the change.
	operator bool
}

// hashSuffix matches what kustomize appends to the name of a ConfigMap or Secret that it generates.
var hashSuffix = regexp.MustCompile(`-[245-9bcdfghkmt]{10}$`)

// identity is the same for all versions of an object, also for a generated one whose name follows its content.
func identity(id object.ObjMetadata) object.ObjMetadata {
	if id.GroupKind.Group == "" && (id.GroupKind.Kind == "ConfigMap" || id.GroupKind.Kind == "Secret") {
		id.Name = hashSuffix.ReplaceAllString(id.Name, "-")
	}
	return id
}

func objectsOf(tree *scan.Result) map[object.ObjMetadata]scan.Object {
	objects := map[object.ObjMetadata]scan.Object{}
	for _, b := range tree.Builds() {
		for _, o := range b.Objects {
			objects[identity(object.UnstructuredToObjMetadata(o.Unstructured))] = o
		}
	}
	return objects
}

func (c change) compare(ctx context.Context) (*Comparison, finding.List) {
	comparison := &Comparison{Base: c.commit, Deletions: []Deletion{}}
	before, after := objectsOf(c.before), objectsOf(c.after)
	for id, o := range after {
		if old, existed := before[id]; !existed {
			comparison.Added++
		} else if !reflect.DeepEqual(old.Object, o.Object) {
			comparison.Changed++
		}
	}
	deletions := impact.Deletions(ctx, c.applied.Kustomizations, c.asApplied(), c.applied)
	owners := map[object.ObjMetadata]object.ObjMetadata{}
	for _, d := range deletions {
		owners[d.ID] = impact.Owner(d.Object)
	}
	var ofFlux, others []Deletion
	for _, d := range deletions {
		if replacement, found := after[identity(d.ID)]; found && replacement.GetName() != d.ID.Name && d.Via == nil {
			continue
		}
		chain := append(slices.Clone(d.Via), d.ID)
		deletion := Deletion{Object: ssautils.FmtObjMetadata(d.ID), Certain: d.Certain}
		pruner, existed := owners[chain[0]]
		if existed {
			chain = slices.Insert(chain, 0, pruner)
		}
		for _, id := range chain[:len(chain)-1] {
			deletion.Via = append(deletion.Via, ssautils.FmtObjMetadata(id))
		}
		comparison.Deletions = append(comparison.Deletions, deletion)
		if d.Certain && c.isFlux(d) {
			ofFlux = append(ofFlux, deletion)
		} else {
			others = append(others, deletion)
		}
	}
	return comparison, append(deletionFindings(ofFlux, others), finding.PlanChanges.
		Passf("since %.7s: %s added, %d changed, %d deleted",
			c.commit, finding.Count(comparison.Added, "object"), comparison.Changed, len(comparison.Deletions)))
}

// asApplied returns the new tree as a running cluster sees it. That cluster has the keys and variables that
// Git lacks, so they cannot keep a Kustomization from pruning.
func (c change) asApplied() *scan.Result {
	known := func(builds ...scan.Build) []scan.Build {
		builds = slices.Clone(builds)
		for i, b := range builds {
			builds[i].Missing = nil
			if !b.Partial && b.Kustomization.Spec.KubeConfig == nil {
				builds[i].Unknown = ""
			}
		}
		return builds
	}
	return &scan.Result{
		Root: known(c.after.Root)[0], Children: known(c.after.Children...),
		Live: known(c.after.Live...), FromLive: known(c.after.FromLive...),
	}
}

// isFlux reports whether the cluster stops syncing without an object.
func (c change) isFlux(d impact.Deletion) bool {
	o := scan.Object{Unstructured: d.Object}
	if release, isRelease := scan.AsRelease(o); isRelease {
		return cmp.Or(release.Chart, release.Source.Name) == operator.InstanceChart
	}
	if operator.IsInstance(d.Object) {
		return true
	}
	root := c.before.Root.Ref()
	if o.Ref() == (scan.Ref{Kind: "Namespace", Name: root.Namespace}) && versionIn(c.before.Root.Objects) == "" {
		return true
	}
	// An operator that takes over marks Flux's objects in the cluster, so that they are not pruned.
	if c.operator {
		return false
	}
	kind, _ := o.DefinedKind()
	return o.Ref() == root || o.Ref() == c.before.SourceRef() ||
		o.Ref() == (scan.Ref{Kind: "Namespace", Name: root.Namespace}) ||
		o.GetKind() == "Deployment" && o.GetNamespace() == root.Namespace && slices.Contains(flux.Core(), o.GetName()) ||
		strings.HasSuffix(kind.Group, ".fluxcd.io") && (kind.Kind == root.Kind || kind.Kind == c.before.SourceRef().Kind)
}

func deletionFindings(ofFlux, others []Deletion) (findings finding.List) {
	lines := func(deletions []Deletion) (lines []string) {
		for _, d := range deletions {
			lines = append(lines, d.String())
		}
		return lines
	}
	if ofFlux != nil {
		findings = append(findings, finding.PlanDeletesFlux.Failf("this change makes Flux delete itself").
			With(lines(ofFlux)...).
			Fixf("restore Flux's files and their entries in kustomization.yaml; to remove Flux, use fluxstrap uninstall"))
	}
	if others == nil {
		return findings
	}
	certain := len(slices.DeleteFunc(slices.Clone(others), func(d Deletion) bool { return !d.Certain }))
	summary := "Flux will delete " + finding.Count(certain, "object")
	switch {
	case certain == 0:
		summary = "Flux may delete " + finding.Count(len(others), "object")
	case certain < len(others):
		summary += fmt.Sprintf(", and may delete %d more", len(others)-certain)
	}
	return append(findings, finding.PlanDeletes.Warnf("%s", summary).With(lines(others)...).
		Fixf("to keep an object, first merge the annotation kustomize.toolkit.fluxcd.io/prune: disabled on it"))
}
