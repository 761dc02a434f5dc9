package plan

import (
	"context"
	"fmt"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// Prerequisite is something that is installed before Flux, and what this run does about it.
type Prerequisite struct {
	*prereq.Prerequisite
	// Objects and Contents are those of the prereq.Prerequisite, with their actions and dry runs.
	Objects, Contents []*Object
}

// Changed returns what the run creates or updates for the prerequisite.
func (q *Prerequisite) Changed() []*Object {
	return append(kube.Where(q.Objects, func(o *Object) bool { return o.Action != Keep }), q.Contents...)
}

// Pending reports whether the run has work to do for the prerequisite.
func (q *Prerequisite) Pending() bool {
	return q.Err != nil || q.Release != nil || len(q.Changed()) > 0
}

// InstallsPrerequisites reports whether any prerequisite is pending.
func (p *Plan) InstallsPrerequisites() bool {
	return slices.ContainsFunc(p.Prerequisites, (*Prerequisite).Pending)
}

func comparePrerequisites(ctx context.Context, r *run, p *Plan) (prerequisites []*Prerequisite) {
	// Flux's namespace is created with the inputs if the Flux Operator is to run there.
	isInput := func(o prereq.Object) bool {
		return o.Live == nil && render.Find(unwrap(p.Inputs), o.GetKind(), o.GetName()) != nil &&
			ssautils.IsNamespace(o.Unstructured)
	}
	for _, wanted := range p.Desired.Prerequisites {
		q := &Prerequisite{Prerequisite: wanted}
		for _, o := range wanted.Objects {
			compared := &Object{Unstructured: o.DeepCopy(), Live: o.Live}
			if !o.Writable || p.Operator != nil && isInput(o) {
				compared.Action = Keep
			}
			q.Objects = append(q.Objects, compared)
		}
		compareAll(ctx, r, p, q.Objects)
		q.Contents = make([]*Object, len(wanted.Contents))
		_ = kube.ForEach(wanted.Contents, func(i int, o prereq.Object) error {
			q.Contents[i] = &Object{Unstructured: o.Unstructured, Live: o.Live, Action: Create}
			isHook := i >= len(wanted.Release.Objects)
			if o.Live == nil && !isHook && !ssautils.IsSecret(o.Unstructured) { // an error would quote a Secret
				_, q.Contents[i].Rejection = r.API.DryRun(ctx, kube.AsFluxApplies(o.Unstructured))
			}
			return nil
		})
		prerequisites = append(prerequisites, q)
	}
	return prerequisites
}

// installEach returns the steps for the prerequisites that have one of the roles.
func installEach(p *Plan, roles ...prereq.Role) (steps []step.Step) {
	for _, q := range kube.Where(p.Prerequisites, func(q *Prerequisite) bool { return slices.Contains(roles, q.Role) }) {
		changed := kube.Where(q.Objects, func(o *Object) bool { return o.Action != Keep })
		what, objects := q.Subject, unwrap(changed)
		if q.HelmRelease != "" {
			what = "the namespaces and CRDs for " + q.Subject
		}
		steps = append(steps, step.ApplyPrerequisite(what, q.File, objects, prereq.Workloads(objects), describe(changed)))
		if q.Release != nil {
			steps = append(steps, step.InstallRelease(q.Release, q.File, q.details()))
		}
	}
	return steps
}

func (q *Prerequisite) details() (details []string) {
	if q.Unfinished {
		return []string{"finishes an install that failed or was interrupted"}
	}
	for _, o := range q.Contents {
		if o.Live != nil && !ssautils.IsCRD(o.Live) {
			details = append(details, fmt.Sprintf("takes over and updates %s", ssautils.FmtUnstructured(o.Live)))
		}
	}
	return details
}

// CRDOf returns the definition of a kind among the objects of the prerequisites, or nil.
func CRDOf(prerequisites []*Prerequisite, kind schema.GroupKind) *apiextensionsv1.CustomResourceDefinition {
	for _, q := range prerequisites {
		for _, o := range q.Changed() {
			group, _, _ := unstructured.NestedString(o.Object, "spec", "group")
			name, _, _ := unstructured.NestedString(o.Object, "spec", "names", "kind")
			if o.GetKind() == "CustomResourceDefinition" && kind == (schema.GroupKind{Group: group, Kind: name}) {
				crd, _ := kube.As[apiextensionsv1.CustomResourceDefinition](o.Unstructured) // its dry run names the fault
				return crd
			}
		}
	}
	return nil
}

// MayAddKinds reports whether the prerequisites may add kinds for which they have no CRD, as Cilium's operator does.
func MayAddKinds(prerequisites []*Prerequisite) bool {
	return slices.ContainsFunc(prerequisites, func(q *Prerequisite) bool {
		return q.Err != nil || len(prereq.Workloads(unwrap(q.Changed()))) > 0
	})
}

// expectPrerequisiteKinds drops the root's dry runs that failed for a kind which the prerequisites will or may add.
func expectPrerequisiteKinds(p *Plan) {
	var uncertain []string
	p.Evidence.Root = slices.DeleteFunc(p.Evidence.Root, func(d DryRun) bool {
		kind := d.GroupVersionKind().GroupKind()
		_, ofFlux := flux.KindOf(kind)
		switch {
		case kube.Classify(d.Err) != kube.NoSuchKind, ofFlux:
			return false
		case CRDOf(p.Prerequisites, kind) != nil, p.Operator != nil && kind.Group == operator.Group:
			return true
		}
		mayBeAdded := MayAddKinds(kube.Where(p.Prerequisites, func(q *Prerequisite) bool { return q.Role == prereq.Listed }))
		if mayBeAdded && !slices.Contains(uncertain, kind.String()) {
			uncertain = append(uncertain, kind.String())
		}
		return mayBeAdded
	})
	if uncertain != nil {
		p.Note(finding.BuildKinds.Unknownf("the path contains kinds that the cluster does not serve yet; " +
			"a prerequisite may add them").With(uncertain...))
	}
}
