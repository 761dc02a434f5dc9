package kube

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// The other tools that install Flux, as their label app.kubernetes.io/managed-by has them.
const (
	Helm     = "Helm"
	Operator = "flux-operator"
)

// The annotations by which Helm knows the objects of a release.
const (
	HelmReleaseAnnotation   = "meta.helm.sh/release-name"
	HelmNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// StoppedAnnotation is on a Deployment that fluxstrap has scaled to zero. Its value is the number of replicas before.
const StoppedAnnotation = "fluxstrap/replicas"

// StoppedByFluxstrap reports whether an upgrade has stopped a controller, and has not started it again.
func StoppedByFluxstrap(d *appsv1.Deployment) bool { return d.Annotations[StoppedAnnotation] != "" }

// HasVersion reports whether a CRD lists a version, served or not.
func HasVersion(crd *apiextensionsv1.CustomResourceDefinition, version string) bool {
	return slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return v.Name == version
	})
}

// OtherTool returns the tool that manages one of Flux's objects; empty if that is Flux or fluxstrap.
func OtherTool(object metav1.Object) string {
	tool := object.GetLabels()[flux.ManagedByLabel]
	switch {
	case tool == Operator:
		return Operator
	case object.GetAnnotations()[HelmReleaseAnnotation] != "":
		return Helm
	case tool == CLIManager, tool == Manager, object.GetLabels()[flux.OwnerNameLabel] != "":
		return "" // what Flux applies from Git may have any label that the user's build adds
	}
	return tool
}

// Marks are the keys of the labels and annotations that another tool has put on an object.
type Marks struct{ Labels, Annotations []string }

// Empty reports whether there are none.
func (m Marks) Empty() bool { return len(m.Labels)+len(m.Annotations) == 0 }

// MarksOn returns the other tool's marks on a live object, except those that the wanted object has too.
func MarksOn(live, wanted metav1.Object) Marks {
	tool := OtherTool(live)
	if tool == "" {
		return Marks{}
	}
	prefixes := []string{
		flux.ManagedByLabel, "fluxcd.controlplane.io/", "helm.sh/chart", "meta.helm.sh/", "helm.toolkit.fluxcd.io/",
	}
	if tool == Operator { // with these two, kustomize-controller never updates or prunes the object
		prefixes = append(prefixes, "kustomize.toolkit.fluxcd.io/ssa", "kustomize.toolkit.fluxcd.io/prune")
	}
	pick := func(have, want map[string]string) []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(have)), func(key string) bool {
			isMark := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
			return !isMark || have[key] == want[key]
		})
	}
	return Marks{pick(live.GetLabels(), wanted.GetLabels()), pick(live.GetAnnotations(), wanted.GetAnnotations())}
}
