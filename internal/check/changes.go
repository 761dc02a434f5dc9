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
	// Uninstall is set for a HelmRelease that stays while its release is uninstalled, and says what changes in it.
	Uninstall string `json:"uninstall,omitempty"`
	Data      bool   `json:"data"`
	Approved  bool   `json:"approved"`
}

func deletionOf(d impact.Deletion, approved bool) Deletion {
	via := []string{ssautils.FmtObjMetadata(d.By)}
	for _, id := range d.Via {
		via = append(via, ssautils.FmtObjMetadata(id))
	}
	return Deletion{
		Object: ssautils.FmtObjMetadata(d.ID), Certain: d.Certain, Via: via, Uninstall: d.Retarget,
		Data: d.Data, Approved: approved,
	}
}

// explain says in one line why an object is deleted.
func explain(d impact.Deletion) string {
	name, verb := ssautils.FmtObjMetadata(d.ID), "is"
	if !d.Certain {
		verb = "may be"
	}
	switch {
	case d.Retarget != "":
		return fmt.Sprintf("%s: its release %s uninstalled, because %s", name, verb, d.Retarget)
	case len(d.Via) > 0:
		return fmt.Sprintf("%s %s deleted together with %s", name, verb, ssautils.FmtObjMetadata(d.Via[len(d.Via)-1]))
	}
	return fmt.Sprintf("%s %s pruned by %s", name, verb, ssautils.FmtObjMetadata(d.By))
}

type change struct {
	before, after *scan.Result
	applied       impact.Before
	base          *Base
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

func (c change) compare(ctx context.Context) (*Comparison, finding.List, error) {
	comparison := &Comparison{Base: c.base.Commit, Deletions: []Deletion{}}
	before, after := objectsOf(c.before), objectsOf(c.after)
	for id, o := range after {
		if old, existed := before[id]; !existed {
			comparison.Added++
		} else if !reflect.DeepEqual(old.Object, o.Object) {
			comparison.Changed++
		}
	}
	deletions := slices.DeleteFunc(impact.Deletions(ctx, c.applied, c.after), func(d impact.Deletion) bool {
		replacement, found := after[identity(d.ID)]
		return found && replacement.GetName() != d.ID.Name && d.Via == nil
	})
	var history History
	if len(deletions) > 0 {
		var err error
		history, err = c.base.History()
		if err != nil {
			return nil, nil, err
		}
	}
	approvals := approvalsIn(history.Messages)
	var sorted sortedDeletions
	for _, d := range deletions {
		comparison.Deletions = append(comparison.Deletions, deletionOf(d, approvals.cover(d)))
		switch {
		case approvals.cover(d):
			sorted.approved = append(sorted.approved, d)
		case c.isFlux(d):
			sorted.ofFlux = append(sorted.ofFlux, d)
		case d.Data:
			sorted.data = append(sorted.data, d)
		default:
			sorted.others = append(sorted.others, d)
		}
	}
	summary := finding.PlanChanges.Passf("since %.7s: %s added, %d changed, %d deleted",
		c.base.Commit, finding.Count(comparison.Added, "object"), comparison.Changed, len(deletions))
	return comparison, append(sorted.findings(history.Truncated), summary), nil
}

// isFlux reports whether the cluster stops syncing without an object.
func (c change) isFlux(d impact.Deletion) bool {
	o := scan.Object{Unstructured: d.Object}
	if release, isRelease := scan.AsRelease(o); isRelease {
		return cmp.Or(release.Chart, release.Source.Name) == operator.InstanceChart
	}
	root, source := c.before.Root.Ref(), c.before.SourceRef()
	kind, _ := o.DefinedKind()
	return operator.IsInstance(d.Object) || o.Ref() == root || o.Ref() == source ||
		o.Ref() == (scan.Ref{Kind: "Namespace", Name: root.Namespace}) ||
		o.GetKind() == "Deployment" && o.GetNamespace() == root.Namespace && slices.Contains(flux.Core(), o.GetName()) ||
		strings.HasSuffix(kind.Group, ".fluxcd.io") && (kind.Kind == root.Kind || kind.Kind == source.Kind)
}

// sortedDeletions has each deletion once, under the finding that reports it.
type sortedDeletions struct{ ofFlux, data, others, approved []impact.Deletion }

func (s sortedDeletions) findings(truncatedHistory bool) (findings finding.List) {
	const keep = "to keep an object, first merge the annotation kustomize.toolkit.fluxcd.io/prune: disabled on it"
	refuse := func(f finding.Finding, deletions []impact.Deletion, fix string) {
		f = f.With(explainAll(deletions)...).With("If that is intended, add this to the message of a commit:").
			With(trailersFor(deletions)...)
		if truncatedHistory {
			f = f.With("This clone is shallow, so the messages of some commits since the base were not read. " +
				"In a GitHub job, set fetch-depth: 0 on actions/checkout.")
		}
		findings = append(findings, f.Fixf("%s", fix))
	}
	if s.ofFlux != nil {
		refuse(finding.PlanDeletesFlux.Failf("this change makes Flux delete itself"), s.ofFlux,
			"restore Flux's files and their entries in kustomization.yaml; to remove Flux, use fluxstrap uninstall; "+
				"to move to the Flux Operator, merge the FluxInstance first, and remove the files when it is ready")
	}
	if s.data != nil {
		fix := keep
		if slices.ContainsFunc(s.data, func(d impact.Deletion) bool { return d.Retarget != "" }) {
			fix = "to keep a release, keep its name, its namespaces and the name of its chart " +
				"(from Flux 2.9, spec.upgrade.chartNameChangeStrategy: InPlaceUpdate permits another chart); " + keep
		}
		refuse(finding.PlanDeletes.Failf("%s, which can destroy data", willDelete(s.data)), s.data, fix)
	}
	if s.others != nil {
		findings = append(findings, finding.PlanDeletes.Warnf("%s", willDelete(s.others)).
			With(explainAll(s.others)...).Fixf(keep))
	}
	if s.approved != nil {
		findings = append(findings, finding.PlanDeletes.Passf("%s, as a commit message approves", willDelete(s.approved)).
			With(explainAll(s.approved)...))
	}
	return findings
}

func explainAll(deletions []impact.Deletion) (lines []string) {
	for _, d := range deletions {
		lines = append(lines, explain(d))
	}
	return lines
}

func willDelete(deletions []impact.Deletion) string {
	certain := len(slices.DeleteFunc(slices.Clone(deletions), func(d impact.Deletion) bool { return !d.Certain }))
	switch {
	case certain == 0:
		return "Flux may delete " + finding.Count(len(deletions), "object")
	case certain < len(deletions):
		return fmt.Sprintf("Flux will delete %s, and may delete %d more", finding.Count(certain, "object"), len(deletions)-certain)
	}
	return "Flux will delete " + finding.Count(certain, "object")
}
