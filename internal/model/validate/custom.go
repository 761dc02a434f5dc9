package validate

import (
	"errors"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// A customKind is one version of a kind that a CRD in the repository defines.
type customKind struct {
	// schemas has an entry for each CRD that serves the version.
	schemas []func() *customSchema
}

// newCustomKind returns nil if there is no CRD.
func newCustomKind(crds []*apiextensionsv1.CustomResourceDefinition, version string) *customKind {
	if crds == nil {
		return nil
	}
	kind := &customKind{}
	for _, crd := range crds {
		if apihelpers.HasServedCRDVersion(crd, version) {
			kind.schemas = append(kind.schemas, sync.OnceValue(func() *customSchema { return compile(crd, version) }))
		}
	}
	return kind
}

// judge accepts what any CRD of the kind accepts, since either of two may be applied last.
func (k *customKind) judge(o scan.Object, gaps scan.Gaps) (v Verdict) {
	if k.schemas == nil {
		return Verdict{Version: "its CRD in the repository does not serve that version", VersionCertain: true}
	}
	for _, compiled := range k.schemas {
		if compiled() == nil {
			return Verdict{NoSchema: true}
		}
		v.Rejected = compiled().problems(o, gaps)
		if len(v.Rejected) == 0 {
			break
		}
	}
	return v
}

// judgeWithoutCRD finds a namespace that is indented too little. Few CRDs allow such a field.
func judgeWithoutCRD(o scan.Object) Verdict {
	v := Verdict{NoSchema: true}
	if o.Field("namespace") == "" || !needsCRD(o.GroupVersionKind().Group) {
		return v
	}
	misplaced := []scan.Problem{{Field: "namespace", Text: "namespace is beside metadata, and belongs under it"}}
	if o.GetNamespace() == "" {
		v.Rejected = misplaced
	} else {
		v.Doubtful = misplaced
	}
	return v
}

// AgainstCRD returns the reasons for which the API server would reject one custom resource.
func AgainstCRD(o *unstructured.Unstructured, crd *apiextensionsv1.CustomResourceDefinition) error {
	s := compile(crd, o.GroupVersionKind().Version)
	if s == nil {
		return nil
	}
	var texts []string
	for _, problem := range s.problems(scan.Object{Unstructured: o}, nil) {
		texts = append(texts, problem.Text)
	}
	if texts == nil {
		return nil
	}
	return errors.New(strings.Join(texts, "; "))
}
