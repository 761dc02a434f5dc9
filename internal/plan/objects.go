package plan

import (
	"context"
	"path"
	"reflect"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	"github.com/fluxcd/pkg/ssa/normalize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/kube"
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

// Object is an object that fluxstrap is responsible for, as it should be.
type Object struct {
	*unstructured.Unstructured
	// Live is the cluster's copy; nil if there is none, or if Err says why it could not be read.
	Live   *unstructured.Unstructured
	Err    error
	Action Action
	// Rejection is the error of its dry run.
	Rejection error
	// Leftovers are fields that an earlier installer set and Git no longer has. This change removes them.
	Leftovers []string
	// Strays are the fields of the live root source that Git does not have. This change removes them too.
	Strays []string

	// losesField says that the change may only remove a field, which a comparison with Live cannot see.
	losesField bool
	// marks are the labels and annotations of another tool, which the run removes.
	marks kube.Marks
	// crd is the object as its Go type, once CRDs has converted it.
	crd *apiextensionsv1.CustomResourceDefinition
}

func (o *Object) String() string { return ssautils.FmtUnstructured(o.Unstructured) }

func unwrap(objects []*Object) []*unstructured.Unstructured {
	plain := make([]*unstructured.Unstructured, len(objects))
	for i, o := range objects {
		plain[i] = o.Unstructured
	}
	return plain
}

// where returns the items that keep accepts.
func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// Wanted returns Flux's own objects as they should be.
func (b *Build) Wanted() []*unstructured.Unstructured { return unwrap(b.Objects) }

// Changed returns the objects that would be created or updated.
func (d *Desired) Changed() []*Object {
	return where(slices.Concat(d.Objects, d.Inputs), func(o *Object) bool { return o.Action != Keep })
}

// NewClaims returns the PersistentVolumeClaims that would be created.
func (d *Desired) NewClaims() []*corev1.PersistentVolumeClaim {
	created := where(d.Objects, func(o *Object) bool { return o.Action == Create })
	return kube.AllAs[corev1.PersistentVolumeClaim](unwrap(created), "PersistentVolumeClaim")
}

// CRDs returns the definitions among Flux's objects.
func (b *Build) CRDs() (crds []*apiextensionsv1.CustomResourceDefinition) {
	for _, o := range b.Objects {
		if o.crd == nil && ssautils.IsCRD(o.Unstructured) {
			// If the CRD is malformed, its dry run reports that.
			o.crd, _ = kube.As[apiextensionsv1.CustomResourceDefinition](o.Unstructured)
		}
		if o.crd != nil {
			crds = append(crds, o.crd)
		}
	}
	return crds
}

// isFlux picks what must be in the cluster before Flux can apply the rest: its own
// objects, and what the user keeps beside them for its pods. Encrypted objects are left to Flux.
func (p *planner) isFlux(o scan.Object) bool {
	_, isFluxKind := flux.KindOf(o.GroupVersionKind().GroupKind())
	switch {
	case o.Encrypted:
		return false
	case o.GetLabels()[render.ProbeLabel] != "": // another run may be about to remove it
		return false
	case isFluxKind:
		isRoot := o.GetKind() == p.Root.Kind && o.GetName() == p.Root.Name
		isSource := o.GetKind() == p.Source.Kind && o.GetName() == p.Source.Name
		return o.GetNamespace() == p.Root.Namespace && (isRoot || isSource)
	case o.GetLabels()[manifestgen.PartOfLabelKey] == manifestgen.PartOfLabelValue:
		return o.GetLabels()[manifestgen.InstanceLabelKey] == p.Layout.Namespace
	}
	forPods := o.GetKind() == "PriorityClass" || o.GetNamespace() == p.Layout.Namespace && o.GetAPIVersion() == "v1"
	return p.InFolder(o) && (forPods || path.Base(o.File) == render.ComponentsFile)
}

// takeFluxObjects sets Flux's objects from a build, each beside its live copy if the State has that.
func (p *planner) takeFluxObjects(built []scan.Object) {
	for _, b := range where(built, p.isFlux) {
		o := &Object{Unstructured: b.DeepCopy()}
		// Quantities are compared in the form that the server gives them.
		// An object that fails here fails its dry run too.
		_ = normalize.Unstructured(o.Unstructured)
		unstructured.RemoveNestedField(o.Object, "status")
		o.Live = render.Find(p.state.Cluster.Parts.Value, o.GetKind(), o.GetName())
		p.Objects = append(p.Objects, o)
	}
}

// compareObjects sets the action of each object, and tries those that change in a dry run.
func (p *planner) compareObjects(ctx context.Context) {
	var before, after []*unstructured.Unstructured
	if p.Installed.InGit() && p.Commits() {
		before, after = p.buildFolder(p.Commit.Base), p.buildFolder(p.Commit.Files())
	}
	for _, o := range p.Objects {
		old := render.Find(before, o.GetKind(), o.GetName())
		o.losesField = old != nil && !reflect.DeepEqual(old, render.Find(after, o.GetKind(), o.GetName()))
	}
	undecided := where(slices.Concat(p.Objects, p.Inputs), func(o *Object) bool { return o.Action == "" })
	_ = kube.ForEach(undecided, func(_ int, o *Object) error {
		p.compare(ctx, o)
		return nil
	})
	for _, o := range undecided {
		p.failedRead(o.Err)
	}
}

// compare runs for many objects at once, and may change each. So it must not read any other planned object.
func (p *planner) compare(ctx context.Context, o *Object) {
	if o.Live == nil {
		o.Live, o.Err = p.read.Object(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
	}
	if _, isFluxKind := flux.KindOf(o.GroupVersionKind().GroupKind()); isFluxKind && o.Live == nil {
		// An older Flux may have the object at another version only.
		inNamespace := func(live *unstructured.Unstructured) bool { return live.GetNamespace() == o.GetNamespace() }
		o.Live = render.Find(where(p.state.Cluster.Objects.Value, inNamespace), o.GetKind(), o.GetName())
	}
	differs := o.Live != nil && !kube.Contains(o.Live.Object, o.Object)
	marks := p.marksOn(o.Live, o.Unstructured)
	if isSource(o) && p.Operator == nil {
		o.Strays = strayFields(o.Live, o.Unstructured, p.Root)
	}
	forced := o.losesField || o.Strays != nil || p.isStuck(o) || !marks.Empty()
	if !slices.Contains(p.Inputs, o) {
		kube.InheritOwnerLabels(o.Unstructured, o.Live)
	}
	switch {
	case o.Live == nil:
		o.Action = Create
	case kube.IsIgnoredByFlux(o.Live) && marks.Empty(), kube.IsIgnoredByFlux(o.Unstructured), !differs && !forced:
		o.Action = Keep
	default:
		o.Action = Change
	}
	if o.Action == Keep || p.state.Cluster.Err != nil {
		return
	}
	result, err := p.read.DryRun(ctx, o.Unstructured)
	if err != nil {
		o.Rejection = err
		return
	}
	o.Leftovers = kube.LeftoverFields(o.Unstructured, result)
	o.marks = marks
	if !forced && o.Leftovers == nil && kube.SameContent(o.Live, result) {
		o.Action = Keep
	}
}

// isStuck reports whether the object is a controller with no working pod. A field that Git no longer has may be why.
func (p *planner) isStuck(o *Object) bool {
	d := kube.Named(p.state.Install.Deployments, o.GetName())
	return p.Rendered && o.GetKind() == "Deployment" && d != nil && kube.IsDown(d) && *d.Spec.Replicas > 0
}

// buildFolder builds Flux's folder by itself. One that does not build is reported with the root.
func (p *planner) buildFolder(files *gitrepo.Snapshot) (objects []*unstructured.Unstructured) {
	built, _ := scan.Folder(files, p.Layout.Dir())
	for _, o := range built {
		objects = append(objects, o.Unstructured)
	}
	return objects
}

// AppliedBeforeFlux returns the objects that the run puts into the cluster before Flux applies the repository.
func (p *Plan) AppliedBeforeFlux() (objects []*unstructured.Unstructured) {
	if p.AppliesDirectly() {
		objects = p.Wanted()
	}
	for _, q := range p.Prerequisites {
		objects = append(objects, unwrap(q.Objects)...)
	}
	return objects
}
