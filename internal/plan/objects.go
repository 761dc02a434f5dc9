package plan

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/ssa/normalize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// Action is what happens to an object.
type Action string

// The actions.
const (
	Keep   Action = "keep"
	Create Action = "create"
	Change Action = "update"
)

// Object is one of Flux's own objects, as it should be.
type Object struct {
	*unstructured.Unstructured
	// Live is the cluster's copy; nil if there is none, or if Err says why it could not be read.
	Live   *unstructured.Unstructured
	Err    error
	Action Action
	// Leftovers are fields that the flux CLI set, that Git no longer has, and that go with this change.
	Leftovers []string

	// rewritten says that the commit changes it, if only by losing a field.
	rewritten bool
	// crd is the object as its Go type, once CRDs has converted it.
	crd *apiextensionsv1.CustomResourceDefinition
}

func (o *Object) String() string { return ssautils.FmtUnstructured(o.Unstructured) }

// take sets the plan's objects from a build, each beside its live copy as far as that was gathered.
func (p *Plan) take(f *facts.Facts, built []scan.Object) {
	p.Objects = nil
	for _, b := range built {
		if !p.isFlux(b) {
			continue
		}
		o := &Object{Unstructured: b.DeepCopy()}
		// Quantities, for one, are compared in the form that the server gives them. An object that fails here fails its dry run too.
		_ = normalize.Unstructured(o.Unstructured)
		unstructured.RemoveNestedField(o.Object, "status")
		o.Live = render.Find(f.Cluster.Parts.Value, o.GetKind(), o.GetName())
		p.Objects = append(p.Objects, o)
	}
}

// compare reads the live copies that are still unknown, and sets each object's action.
func (p *Plan) compare(ctx context.Context, f *facts.Facts) {
	var before, after []*unstructured.Unstructured
	if p.Installed.InGit() && len(p.Edits) > 0 {
		before, after = p.folder(p.Head), p.folder(p.Head.With(p.Edits))
	}
	_ = cluster.ForEach(p.Objects, func(_ int, o *Object) error {
		old := render.Find(before, o.GetKind(), o.GetName())
		o.rewritten = old != nil && !reflect.DeepEqual(old, render.Find(after, o.GetKind(), o.GetName()))
		o.compare(ctx, f)
		cluster.InheritOwnerLabels(o.Unstructured, o.Live)
		return nil
	})
}

// folder builds Flux's folder by itself. One that does not build shows no change here, and is reported with the root.
func (p *Plan) folder(files *gitrepo.Snapshot) (objects []*unstructured.Unstructured) {
	built, _ := scan.Folder(files, p.Layout.Dir())
	for _, o := range built {
		objects = append(objects, o.Unstructured)
	}
	return objects
}

func (o *Object) compare(ctx context.Context, f *facts.Facts) {
	if o.Live == nil && f.Kube != nil {
		o.Live, o.Err = f.Kube.Live(ctx, o.Unstructured)
	}
	switch {
	case o.Live == nil:
		o.Action = Create
	case isIgnoredByFlux(o.Live) || isIgnoredByFlux(o.Unstructured), !o.rewritten && contains(o.Live.Object, o.Object):
		o.Action = Keep
	default:
		o.Action = Change
	}
}

// isIgnoredByFlux reports whether an object tells kustomize-controller not to correct it.
func isIgnoredByFlux(object *unstructured.Unstructured) bool {
	const reconcile, apply = "kustomize.toolkit.fluxcd.io/reconcile", "kustomize.toolkit.fluxcd.io/ssa"
	return ssautils.AnyInMetadata(object, map[string]string{reconcile: kustomizev1.DisabledValue, apply: kustomizev1.IgnoreValue}) ||
		strings.EqualFold(object.GetAnnotations()[apply], kustomizev1.IfNotPresentValue)
}

// contains reports whether a live value holds all of a wanted one. What the
// server or a webhook added does not count. Unlike a dry run, it needs no right to write.
func contains(live, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := live.(map[string]any)
		for name, value := range want {
			if !contains(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		for i, item := range want {
			if fields, _ := item.(map[string]any); fields["name"] != nil { // merged by name, so others may add to the list
				if !slices.ContainsFunc(items, func(candidate any) bool { return contains(candidate, item) }) {
					return false
				}
			} else if len(items) != len(want) || !contains(items[i], item) {
				return false
			}
		}
		return true
	}
	return fmt.Sprint(live) == fmt.Sprint(want) || live == nil && reflect.ValueOf(want).IsZero()
}
