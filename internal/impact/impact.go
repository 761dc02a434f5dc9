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
	"slices"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/scan"
)

const parallelReads = 16

// Cluster answers the reads that depend on the trees. It must be safe for concurrent use.
type Cluster interface {
	// Object returns a whole object, with its managed fields. It returns nil and no error if there is none.
	Object(
		ctx context.Context, kind schema.GroupVersionKind, namespace, name string,
	) (*unstructured.Unstructured, error)
	// InNamespace returns the objects in a namespace. Their metadata is enough.
	InNamespace(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error)
	// OfKind returns the custom resources of a CRD. Their metadata is enough.
	OfKind(ctx context.Context, crd *unstructured.Unstructured) ([]*unstructured.Unstructured, error)
}

// Deletion is an object that will or may be deleted.
type Deletion struct {
	ID object.ObjMetadata
	// Object is the live object, or only its metadata. It is nil if it could not be read.
	Object *unstructured.Unstructured
	// Certain is false if the object may also survive.
	Certain bool
	// Via lists the deleted objects that take this one with them, outermost first.
	// It is empty if the object simply leaves a build.
	Via []object.ObjMetadata
	// Unread is set if the object, or what a Namespace or CRD contains, could not be read.
	Unread error
}

// Deletions returns what Flux deletes when it moves from the inventories of the live Kustomizations to the
// builds in after. The scan must have been given the same Kustomizations in Options.Live.
//
// Each object appears once. Namespaces, volumes, CRDs and HelmReleases come first.
// The cluster is not read unless an object leaves a build.
func Deletions(
	ctx context.Context, live []*kustomizev1.Kustomization, after *scan.Result, cluster Cluster,
) []Deletion {
	p := &prediction{
		tree:    newTree(live, after),
		cluster: cluster,
		byID:    map[object.ObjMetadata]*candidate{},
		crds:    map[schema.GroupKind]*candidate{},
	}
	causes := p.pruneCauses()
	for len(causes) > 0 {
		inParallel(len(causes), func(i int) { p.read(ctx, causes[i]) })
		found := p.record(causes)
		next := make([][]*cause, len(found))
		inParallel(len(found), func(i int) { next[i] = p.consequences(ctx, found[i]) })
		causes = slices.Concat(next...)
	}
	p.markCertain()

	var deletions []Deletion
	for _, c := range p.candidates {
		if c.Object != nil || c.Unread != nil {
			deletions = append(deletions, c.Deletion)
		}
	}
	slices.SortFunc(deletions, func(a, b Deletion) int {
		return cmp.Or(cmp.Compare(rank(a.ID), rank(b.ID)), compareIDs(a.ID, b.ID))
	})
	return deletions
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

func inParallel(count int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i := range count {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait() // No function returns an error.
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
