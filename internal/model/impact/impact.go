// Package impact predicts which objects Flux will delete when it reconciles a new commit.
//
// Kustomizations reconcile in no fixed order, so the prediction has three steps:
//
//  1. List every spec with which each Kustomization can reconcile (specs.go).
//  2. Find the objects that at least one order deletes. They leave a build (causes.go), or go because another
//     object is updated (updates.go) or deleted (consequences.go).
//  3. Among those, find the objects that every order deletes (certain.go).
//
// The rules are those of kustomize-controller 1.9.5, helm-controller 1.6.4 and the Flux Operator 0.59.
package impact

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/model/validate"
)

// Cluster answers the reads that depend on the trees. It must be safe for concurrent use.
type Cluster interface {
	// Reader returns a whole object, with its managed fields.
	kube.Reader
	// InNamespace returns the objects in a namespace, or with an empty name all objects. Their metadata is enough.
	InNamespace(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error)
	// OfKind returns the custom resources of a CRD. Their metadata is enough.
	OfKind(ctx context.Context, crd *unstructured.Unstructured) ([]*unstructured.Unstructured, error)
}

// Before is a cluster that has not yet applied the new commit.
type Before struct {
	Cluster
	// DryRun asks the API server about an update. It may be nil.
	DryRun func(context.Context, *unstructured.Unstructured) (*unstructured.Unstructured, error)
	// Flux is the version that the cluster runs, if that is known.
	Flux string
	// Instance is nil unless the Flux Operator runs Flux.
	Instance *operator.Instance
	// Kustomizations have their inventories. The scan of the new commit must have had them in Options.Live.
	Kustomizations []*kustomizev1.Kustomization
	Releases       []Release

	// imagined is set if Apply made it. A real cluster has the keys and variables that Git lacks.
	imagined *applied
}

// State is what a commit asks of a cluster.
type State struct {
	*scan.Result
	// Flux and Instance are as in Before.
	Flux     string
	Instance *operator.Instance
	// Commit is empty unless the files are exactly those of that commit.
	Commit string
}

// Prediction is what happens when a cluster moves to another State.
type Prediction struct {
	// Deletions has each object once. Namespaces, volumes, CRDs and HelmReleases come first.
	Deletions []Deletion
	// Rejections are found only for a cluster from Apply. A real one shows them in its dry runs.
	Rejections []Rejection
	Unknown    []Unknown
}

// Predict says what Flux deletes when it moves a cluster to the builds in after. What a suspended
// Kustomization deletes once someone resumes it is listed too, and is not certain.
//
// It reads only the objects that leave a build, and those whose update can delete something.
func Predict(ctx context.Context, before Before, after State) Prediction {
	facts := newFacts(before, after)
	now := newTree(facts, false)
	result := predict(ctx, now)
	if slices.ContainsFunc(now.specs, func(s *spec) bool { return s.Spec.Suspend }) {
		result.addLater(predict(ctx, newTree(facts, true)))
	}
	slices.SortFunc(result.Deletions, func(a, b Deletion) int {
		return cmp.Or(cmp.Compare(rank(a.ID), rank(b.ID)), compareIDs(a.ID, b.ID))
	})
	slices.SortFunc(result.Unknown, func(a, b Unknown) int { return cmp.Compare(a.String(), b.String()) })
	result.Unknown = slices.Compact(result.Unknown)
	return result
}

// addLater adds what happens when the suspended Kustomizations are resumed.
func (p *Prediction) addLater(resumed Prediction) {
	known, gone := map[object.ObjMetadata]bool{}, map[object.ObjMetadata]bool{}
	for _, d := range p.Deletions {
		known[d.ID], gone[d.ID] = true, !d.Stays()
	}
	// A Kustomization that is deleted while it is suspended is never resumed.
	isGone := func(id object.ObjMetadata) bool { return gone[id] }
	for _, d := range resumed.Deletions {
		if !known[d.ID] && !gone[d.By] && !slices.ContainsFunc(d.Via, isGone) {
			d.Certain = false
			p.Deletions = append(p.Deletions, d)
		}
	}
	p.Unknown = append(p.Unknown, kube.Where(resumed.Unknown, func(u Unknown) bool { return !gone[u.In] })...)
}

// facts are the two sides of a prediction, with what is looked up in them.
type facts struct {
	before  Before
	after   *index
	updates *validate.Updates
	// listings has the contents of each namespace that was listed.
	listings sync.Map
}

func newFacts(before Before, after State) *facts {
	return &facts{before: before, after: newIndex(after), updates: validate.NewUpdates(after.Definitions())}
}

// A prediction is the state of the search for deletions in one tree.
type prediction struct {
	*tree
	Prediction
	candidates []*candidate // in the order in which they were found
	byID       map[object.ObjMetadata]*candidate
	crds       map[schema.GroupKind]*candidate // by the kind that each CRD defines
	// next has what each HelmRelease and ResourceSet applies after each update that it can get.
	next map[object.ObjMetadata][]members
}

// A candidate is an object that at least one order of reconciliations deletes.
type candidate struct {
	Deletion
	causes []*cause
	// main is a certain cause if there is one, and else the first.
	main *cause
}

func predict(ctx context.Context, t *tree) Prediction {
	p := &prediction{
		tree: t,
		byID: map[object.ObjMetadata]*candidate{},
		crds: map[schema.GroupKind]*candidate{},
		next: map[object.ObjMetadata][]members{},
	}
	causes := slices.Concat(p.pruneCauses(), p.updateCauses(ctx), p.instanceCauses())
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
			p.Deletions = append(p.Deletions, c.describe())
		}
	}
	p.foldParts()
	p.Rejections = kube.Where(p.Rejections, func(r Rejection) bool {
		return p.byID[r.Ref().ID()] == nil && p.byID[r.By] == nil
	})
	return p.Prediction
}

// describe completes a Deletion, once all causes are known.
func (c *candidate) describe() Deletion {
	d := c.Deletion
	d.Cause, d.Detail = c.main.kind, c.main.detail
	d.Data = d.Data || HoldsData(d.ID.GroupKind, d.Object)
	for way := c.main; ; way = way.parent.main {
		d.Via = slices.Concat(way.through, d.Via)
		if way.parent == nil {
			d.By = way.pruner.owner.id
			break
		}
		d.Via = slices.Insert(d.Via, 0, way.parent.ID)
	}
	for _, cause := range c.causes {
		if way := cause.way(); !slices.Contains(d.Ways, way) {
			d.Ways = append(d.Ways, way)
		}
	}
	parents, pruners := c.origins()
	for _, link := range append(parents, c) {
		if link != c {
			d.Follows = append(d.Follows, link.ID)
		}
		for _, cause := range link.causes {
			d.Follows = append(d.Follows, cause.through...)
		}
	}
	isPruned := func(way Way) bool { return way.Cause == Pruned || way.Cause == Finalized || way.Cause == Contained }
	d.Unseen = all(d.Ways, isPruned) && all(pruners, func(s *spec) bool { return s.partial && s.keepsNames() })
	return d
}
