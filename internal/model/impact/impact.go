// Package impact predicts which objects Flux will delete when it reconciles a new commit.
//
// Kustomizations reconcile in no fixed order, so the prediction has three steps:
//
//  1. List every spec with which each Kustomization can reconcile (specs.go).
//  2. Find the objects that at least one order deletes (causes.go).
//  3. Among those, find the objects that every order deletes (certain.go).
//
// The rules are those of kustomize-controller 1.9.5 and helm-controller 1.6.4.
package impact

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Cluster answers the reads that depend on the trees. It must be safe for concurrent use.
type Cluster interface {
	// Reader returns a whole object, with its managed fields.
	kube.Reader
	// InNamespace returns the objects in a namespace. Their metadata is enough.
	InNamespace(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error)
	// OfKind returns the custom resources of a CRD. Their metadata is enough.
	OfKind(ctx context.Context, crd *unstructured.Unstructured) ([]*unstructured.Unstructured, error)
}

// Before is a cluster that has not yet applied the new commit.
type Before struct {
	Cluster
	// Kustomizations have their inventories. The scan of the new commit must have had them in Options.Live.
	Kustomizations []*kustomizev1.Kustomization
	Releases       []Release

	// imagined says that Apply made it. A real cluster has the keys and variables that Git lacks.
	imagined bool
}

// Deletion is an object that will or may be deleted.
type Deletion struct {
	ID object.ObjMetadata
	// Object is the live object, or only its metadata. It is nil if it could not be read.
	Object *unstructured.Unstructured
	// Certain is false if the object may also survive.
	Certain bool
	// Data says that the deletion can destroy data, other than that of the objects which have their own Deletion.
	Data bool
	// Retarget is set for a HelmRelease that stays while its release is uninstalled, and says what changes in it.
	Retarget string
	// Upgrade says that the object leaves the chart of a release that stays. That release is in Via.
	Upgrade bool
	// By is the Kustomization whose reconciliation starts the deletion.
	By object.ObjMetadata
	// Via lists the deleted objects that take this one with them, outermost first.
	// It is empty if the object simply leaves a build.
	Via []object.ObjMetadata
	// Follows lists every deleted object that can take this one with it. Via is only one of the ways.
	Follows []object.ObjMetadata
	// Unseen says that the object may just be in a part of a build that could not be read.
	Unseen bool
	// Unread is set if the object, or what a Namespace or CRD contains, could not be read.
	Unread error
}

// Deletions returns what Flux deletes when it moves a cluster to the builds in after. What a suspended
// Kustomization deletes once someone resumes it is listed too, and is not certain.
//
// Each object appears once. Namespaces, volumes, CRDs and HelmReleases come first.
// The cluster is not read unless an object leaves a build.
func Deletions(ctx context.Context, before Before, after *scan.Result) []Deletion {
	now := newTree(before, after, false)
	deletions := predict(ctx, before, after, now)
	if slices.ContainsFunc(now.specs, func(s *spec) bool { return s.Spec.Suspend }) {
		known := map[object.ObjMetadata]bool{}
		for _, d := range deletions {
			known[d.ID] = true
		}
		for _, d := range predict(ctx, before, after, newTree(before, after, true)) {
			// A Kustomization that is deleted while it is suspended is never resumed.
			isKnown := func(id object.ObjMetadata) bool { return known[id] }
			if !known[d.ID] && !known[d.By] && !slices.ContainsFunc(d.Via, isKnown) {
				d.Certain = false
				deletions = append(deletions, d)
			}
		}
	}
	slices.SortFunc(deletions, func(a, b Deletion) int {
		return cmp.Or(cmp.Compare(rank(a.ID), rank(b.ID)), compareIDs(a.ID, b.ID))
	})
	return deletions
}

func predict(ctx context.Context, before Before, after *scan.Result, t *tree) (deletions []Deletion) {
	p := &prediction{
		tree:    t,
		cluster: before.Cluster,
		byID:    map[object.ObjMetadata]*candidate{},
		crds:    map[schema.GroupKind]*candidate{},
	}
	causes := append(p.pruneCauses(), p.retargetCauses(before.Releases, after)...)
	for len(causes) > 0 {
		_ = kube.ForEach(causes, func(_ int, c *cause) error {
			p.read(ctx, c)
			return nil
		})
		found := p.record(causes)
		next := make([][]*cause, len(found))
		_ = kube.ForEach(found, func(i int, c *candidate) error {
			next[i] = p.consequences(ctx, c)
			return nil
		})
		causes = slices.Concat(next...)
	}
	p.markCertain()
	for _, c := range p.candidates {
		if c.Object != nil || c.Unread != nil {
			deletions = append(deletions, p.describe(c))
		}
	}
	return deletions
}

// describe completes a Deletion, once all causes are known.
func (p *prediction) describe(c *candidate) Deletion {
	d := c.Deletion
	d.Data = d.Data || holdsData(d.ID.GroupKind, d.Object)
	parents, pruners := c.origins()
	for _, parent := range parents {
		d.Follows = append(d.Follows, parent.ID)
	}
	d.Unseen = d.Retarget == "" && all(pruners, func(s *spec) bool { return s.partial && s.keepsNames() })
	if len(d.Via) > 0 {
		_, pruners = p.byID[d.Via[0]].origins()
	}
	d.By = pruners[0].owner.id
	return d
}

// A prediction is the state of one call of Deletions.
type prediction struct {
	*tree
	cluster    Cluster
	candidates []*candidate // in the order in which they were found
	byID       map[object.ObjMetadata]*candidate
	crds       map[schema.GroupKind]*candidate // by the kind that each CRD defines
}

// A candidate is an object that at least one order of reconciliations deletes.
type candidate struct {
	Deletion
	causes []*cause
}

// rank puts the kinds whose loss is most serious first.
func rank(id object.ObjMetadata) int {
	first := []schema.GroupKind{namespaceKind, claimKind, volumeKind, crdKind, helmReleaseKind}
	position := slices.Index(first, id.GroupKind)
	if position < 0 {
		return len(first)
	}
	return position
}

func compareIDs(a, b object.ObjMetadata) int {
	return cmp.Or(
		cmp.Compare(a.GroupKind.Kind, b.GroupKind.Kind),
		cmp.Compare(a.GroupKind.Group, b.GroupKind.Group),
		cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Name, b.Name),
	)
}

// Explain says in one line why an object is deleted.
func (d Deletion) Explain() string {
	name, verb := ssautils.FmtObjMetadata(d.ID), "is"
	if !d.Certain {
		verb = "may be"
	}
	if d.Unread != nil {
		name += fmt.Sprintf(" (which could not be read in full: %v)", d.Unread)
	}
	switch {
	case d.Retarget != "":
		return fmt.Sprintf("%s: its release %s uninstalled, because %s", name, verb, d.Retarget)
	case d.Upgrade:
		return fmt.Sprintf("%s %s deleted by the upgrade of %s", name, verb, ssautils.FmtObjMetadata(d.Via[0]))
	case len(d.Via) > 0:
		return fmt.Sprintf("%s %s deleted together with %s", name, verb, ssautils.FmtObjMetadata(d.Via[len(d.Via)-1]))
	}
	return fmt.Sprintf("%s %s pruned by %s", name, verb, ssautils.FmtObjMetadata(d.By))
}
