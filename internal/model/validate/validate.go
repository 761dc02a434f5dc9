// Package validate says what the API server would make of an object, with no cluster to ask.
package validate

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Verdict is what the API server would make of one object.
type Verdict struct {
	// Rejected are the reasons for which it rejects the object. Dropped are unknown fields that Flux leaves out.
	Rejected, Dropped []scan.Problem
	// Version says why the object's API version is not served, and VersionCertain that there is no doubt about it.
	Version        string
	VersionCertain bool
	// NoSchema is true if only the metadata could be judged.
	NoSchema bool
}

// Validator judges the objects of one cluster. It is not safe for concurrent use.
type Validator struct {
	crdsOf      func(schema.GroupKind) []*apiextensionsv1.CustomResourceDefinition
	definitions scan.Definitions
	// fluxVersion is the cluster's, and newestFlux the newest that it may have.
	fluxVersion, newestFlux string

	kinds   map[schema.GroupVersionKind]*customKind
	builtIn builtIns
}

// New returns a Validator for a cluster with these CRDs.
func New(
	crdsOf func(schema.GroupKind) []*apiextensionsv1.CustomResourceDefinition, definitions scan.Definitions,
	fluxVersion, newestFlux string,
) *Validator {
	return &Validator{crdsOf, definitions, fluxVersion, newestFlux, map[schema.GroupVersionKind]*customKind{}, newBuiltIns()}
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
		v = val.kinds[gvk].judge(o)
	case o.IsFluxKind():
		v = judgeByFluxType(o, val.fluxVersion, val.newestFlux)
	case scan.IsBuiltIn(gvk.Group):
		v = val.builtIn.judge(o)
	default:
		v.NoSchema = true
	}
	v.Rejected = slices.DeleteFunc(append(v.Rejected, val.commonProblems(o)...), gaps.Explain)
	return v
}

// A customKind is one version of a kind that a CRD in the repository defines.
type customKind struct {
	served  bool
	schemas []*scan.Schema
}

// newCustomKind returns nil if there is no CRD.
func newCustomKind(crds []*apiextensionsv1.CustomResourceDefinition, version string) *customKind {
	if crds == nil {
		return nil
	}
	kind := &customKind{}
	for _, crd := range crds {
		if apihelpers.HasServedCRDVersion(crd, version) {
			s, _ := scan.NewSchema(crd, version) // without a schema, nothing is certain
			kind.served, kind.schemas = true, append(kind.schemas, s)
		}
	}
	return kind
}

// judge accepts what any CRD of the kind accepts, since either of two may be applied last.
func (k *customKind) judge(o scan.Object) (v Verdict) {
	if !k.served {
		return Verdict{Version: "its CRD in the repository does not serve that version", VersionCertain: true}
	}
	for _, s := range k.schemas {
		v.Rejected = slices.Concat(s.Problems(o.Unstructured))
		if len(v.Rejected) == 0 {
			break
		}
	}
	return v
}
