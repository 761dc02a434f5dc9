package plan

import (
	"context"
	"maps"
	"reflect"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/state"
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

	// isInput marks a Secret or ConfigMap that is not in Git, or the Namespace for one.
	isInput bool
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

// Wanted returns Flux's own objects as they should be.
func (p *Plan) Wanted() []*unstructured.Unstructured { return unwrap(p.Objects) }

// Changed returns the objects that would be created or updated.
func (p *Plan) Changed() []*Object {
	return kube.Where(slices.Concat(p.Objects, p.Inputs), func(o *Object) bool { return o.Action != Keep })
}

// CRDs returns the definitions among Flux's objects.
func (p *Plan) CRDs() (crds []*apiextensionsv1.CustomResourceDefinition) {
	for _, o := range p.Objects {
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

func inputsOf(p *Plan) (inputs []*Object) {
	for _, in := range p.Desired.Inputs {
		inputs = append(inputs, &Object{Unstructured: in.DeepCopy(), isInput: true, losesField: in.LosesKey})
	}
	return inputs
}

// fluxObjects returns Flux's own objects, each beside its live copy if the State has that.
// If the run installs none, they are those in Git, or else the running ones.
func fluxObjects(s *state.State, p *Plan) (objects []*Object) {
	wanted, action := p.Flux, Action("")
	switch {
	case p.Installs() && p.Operator != nil: // the operator applies them
		action = Keep
	case !p.Installs() && p.Tree != nil:
		wanted = desire.FluxAmong(&p.Desired, p.Tree.Root.Objects)
	}
	if len(wanted) == 0 {
		wanted, action = s.Cluster.Parts.Value, Keep
	}
	for _, o := range wanted {
		live := render.Find(s.Cluster.Parts.Value, o.GetKind(), o.GetName())
		// A comparison changes only the labels, so the rest of a large CRD can be shared.
		own := &unstructured.Unstructured{Object: maps.Clone(o.Object)}
		own.Object["metadata"] = runtime.DeepCopyJSONValue(o.Object["metadata"])
		objects = append(objects, &Object{Unstructured: own, Live: live, Action: action})
	}
	return objects
}

// compareObjects gives Flux's objects and the inputs their actions, and tries those that change in a dry run.
func compareObjects(ctx context.Context, r *run, p *Plan) (objects, inputs []*Object) {
	objects, inputs = fluxObjects(r.state, p), inputsOf(p)
	var before, after []*unstructured.Unstructured
	if p.Installed.InGit() && p.Commits() {
		before, after = desire.FolderObjects(p.Base, p.Layout), desire.FolderObjects(p.Files(), p.Layout)
	}
	for _, o := range objects {
		old := render.Find(before, o.GetKind(), o.GetName())
		o.losesField = old != nil && !reflect.DeepEqual(old, render.Find(after, o.GetKind(), o.GetName()))
	}
	compareAll(ctx, r, p, slices.Concat(objects, inputs))
	return objects, inputs
}

// compareAll compares the objects that have no action yet.
func compareAll(ctx context.Context, r *run, p *Plan, objects []*Object) {
	undecided := kube.Where(objects, func(o *Object) bool { return o.Action == "" })
	_ = kube.ForEach(undecided, func(_ int, o *Object) error {
		compare(ctx, r, p, o)
		return nil
	})
	for _, o := range undecided {
		p.FailedRead(o.Err)
	}
}

// compare runs for many objects at once, and may change each. So it must not read any other planned object.
func compare(ctx context.Context, r *run, p *Plan, o *Object) {
	if o.Live == nil {
		o.Live, o.Err = r.Cluster.Object(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
	}
	if _, isFluxKind := flux.KindOf(o.GroupVersionKind().GroupKind()); isFluxKind && o.Live == nil {
		// An older Flux may have the object at another version only.
		inNamespace := func(live *unstructured.Unstructured) bool { return live.GetNamespace() == o.GetNamespace() }
		o.Live = render.Find(kube.Where(r.state.Cluster.Objects.Value, inNamespace), o.GetKind(), o.GetName())
	}
	differs := o.Live != nil && !kube.Contains(o.Live.Object, o.Object)
	marks := marksOn(r, p, o.Live, o.Unstructured)
	if isSource(o) && p.Operator == nil {
		o.Strays = strayFields(o.Live, o.Unstructured, p.Root)
	}
	forced := o.losesField || o.Strays != nil || isStuck(r, p, o) || !marks.Empty()
	if !o.isInput {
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
	if o.Action == Keep || r.state.Cluster.Err != nil {
		return
	}
	result, err := r.API.DryRun(ctx, o.Unstructured)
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
func isStuck(r *run, p *Plan, o *Object) bool {
	d := kube.Named(r.state.Install.Deployments, o.GetName())
	return p.Installs() && o.GetKind() == "Deployment" && d != nil && kube.IsDown(d) && *d.Spec.Replicas > 0
}
