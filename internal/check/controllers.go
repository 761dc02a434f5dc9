package check

import (
	"cmp"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

func isFluxKind(o scan.Object) bool {
	_, found := flux.KindOf(o.GroupVersionKind().GroupKind())
	return found
}

func unwrap(objects []scan.Object) (plain []*unstructured.Unstructured) {
	for _, o := range objects {
		plain = append(plain, o.Unstructured)
	}
	return plain
}

// controllerIn returns the Deployment of one of Flux's controllers, or nil.
func controllerIn(objects []scan.Object, name string) *appsv1.Deployment {
	for _, o := range objects {
		if o.GetKind() == "Deployment" && o.GetName() == name {
			d, _ := kube.As[appsv1.Deployment](o.Unstructured) // the check of its schema reports an error
			return d
		}
	}
	return nil
}

// versionIn returns the version of the Flux among some objects; empty if there is none.
func versionIn(objects []scan.Object) string {
	if d := controllerIn(objects, flux.Kustomize); d != nil {
		return d.Labels[manifestgen.VersionLabelKey]
	}
	return ""
}

// Arguments returns a controller's arguments by name. Of two with one name, the later counts.
func Arguments(d *appsv1.Deployment) map[string]string {
	args := map[string]string{}
	if d != nil && len(d.Spec.Template.Spec.Containers) > 0 {
		for _, arg := range d.Spec.Template.Spec.Containers[0].Args {
			name, value, _ := strings.Cut(arg, "=")
			args[name] = cmp.Or(value, "true")
		}
	}
	return args
}
