// Package validate says what the API server would make of an object, with no cluster to ask.
package validate

import (
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Verdict is what the API server would make of one object.
type Verdict struct {
	// Rejected are the reasons for which it rejects the object. Dropped are unknown fields that Flux leaves out.
	Rejected, Dropped []scan.Problem
	// Doubtful are reasons that do not hold if another field manager, a webhook or an unseen CRD is involved.
	Doubtful []scan.Problem
	// Version says why the object's API version is not served, and VersionCertain that there is no doubt about it.
	Version        string
	VersionCertain bool
	// NoSchema is true if only the metadata could be judged.
	NoSchema bool
}

// Validator judges the objects of one cluster. It compiles a CRD once, when the first object needs it.
// It is not safe for concurrent use.
type Validator struct {
	crdsOf      func(schema.GroupKind) []*apiextensionsv1.CustomResourceDefinition
	definitions scan.Definitions
	flux        FluxVersions

	kinds   map[schema.GroupVersionKind]*customKind
	builtIn builtIns
}

// FluxVersions are those that a cluster may have. They differ for the range of a FluxInstance.
// Oldest is empty unless a FluxInstance says it.
type FluxVersions struct{ Oldest, Likely, Newest string }

// New returns a Validator for a cluster with these CRDs.
func New(
	crdsOf func(schema.GroupKind) []*apiextensionsv1.CustomResourceDefinition, definitions scan.Definitions,
	flux FluxVersions,
) *Validator {
	return &Validator{
		crdsOf: crdsOf, definitions: definitions, flux: flux,
		kinds: map[schema.GroupVersionKind]*customKind{}, builtIn: newBuiltIns(),
	}
}

// Judge judges all of an object that is known. A field with a hidden value neither fails nor hides another's fault.
func (val *Validator) Judge(whole scan.Object) (v Verdict) {
	o, gaps := whole.Known()
	gvk := whole.GroupVersionKind()
	if _, seen := val.kinds[gvk]; !seen {
		val.kinds[gvk] = newCustomKind(val.crdsOf(gvk.GroupKind()), gvk.Version)
	}
	switch {
	case o.GroupVersionKind() != gvk:
		return Verdict{NoSchema: true}
	case val.kinds[gvk] != nil:
		v = val.kinds[gvk].judge(o, gaps)
	case o.IsFluxKind():
		v = judgeByFluxType(o, val.flux)
	case scan.IsBuiltIn(gvk.Group):
		v = val.builtIn.judge(o, gaps)
	default:
		v = judgeWithoutCRD(o)
	}
	v.Rejected = slices.DeleteFunc(append(v.Rejected, val.commonProblems(o)...), gaps.Explain)
	return v
}

// isMerged reports whether a manifest says that it is only a part of an object, whose rest has another owner.
func isMerged(o scan.Object) bool {
	return ssautils.AnyInMetadata(o.Unstructured, map[string]string{
		"kustomize.toolkit.fluxcd.io/ssa": kustomizev1.MergeValue,
	})
}
