package protect

import (
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/operator"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Reaches returns why Flux would not bring the edit to one of the clusters, or nil.
func (p Protection) Reaches(trees []*model.Tree) error {
	for _, tree := range trees {
		for _, b := range tree.Builds() {
			i := slices.IndexFunc(b.Objects, func(o scan.Object) bool { return isNamedBy(p.Object, o) })
			switch {
			case i < 0:
			case b.EarlierCommit != "":
				return fmt.Errorf("%s does not build, so first repair it with a change that deletes nothing", b.Ref())
			case b.Kustomization.Spec.Suspend:
				return fmt.Errorf("%s is suspended, so resume it first", b.Ref())
			case kube.IsIgnoredByFlux(b.Objects[i].Unstructured):
				return fmt.Errorf("%s has a mark with which Flux does not update it", p.Object)
			case p.isForMembers() && isPaused(b.Objects[i]):
				return fmt.Errorf("%s is suspended, so resume it first", p.Object)
			}
		}
	}
	return nil
}

// isForMembers reports whether the edit has its effect only when the object's own controller has acted on it.
func (p Protection) isForMembers() bool {
	hasMembers := p.Object.Kind == helmv2.HelmReleaseKind || p.Object.Kind == operator.ResourceSetKind
	return hasMembers && p.field.Path[0] == "spec"
}

func isPaused(o scan.Object) bool {
	suspended, _, _ := unstructured.NestedBool(o.Object, "spec", "suspend")
	return suspended || o.GetAnnotations()[operator.ReconcileAnnotation] == "disabled"
}
