// Package operator reads how a repository describes Flux for the Flux Operator. It is pure.
//
// The operator's code is under the AGPL, so none of it is linked. The facts here are those of operator 0.59.
package operator

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/pkg/apis/kustomize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

const (
	// Name is the name of the operator's chart and Deployment, and the value of its managed-by label.
	Name = "flux-operator"
	// InstanceChart is the chart that makes a FluxInstance from the values under "instance".
	InstanceChart = "flux-instance"
	// PublishedChart is where the operator's makers publish its chart.
	PublishedChart = "oci://ghcr.io/controlplaneio-fluxcd/charts/" + Name

	// Group is the API group of a FluxInstance.
	Group = "fluxcd.controlplane.io"
	// Kind is the kind of a FluxInstance.
	Kind = "FluxInstance"
	// InstanceName is the only name that the CRD allows for a FluxInstance.
	InstanceName = "flux"
	// ReconcileAnnotation suspends a FluxInstance if its value is "disabled".
	ReconcileAnnotation = Group + "/reconcile"
	// PruneAnnotation keeps the operator from deleting an object.
	PruneAnnotation = Group + "/prune"
	// ForceAnnotation lets the operator create an object again.
	ForceAnnotation = Group + "/force"
)

// InstanceKind returns the group, version and kind of a FluxInstance.
func InstanceKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: Group, Version: "v1", Kind: Kind}
}

// Instance is the part of a FluxInstance that fluxstrap reads.
type Instance struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
	Status            struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// Spec is the spec of a FluxInstance, and also the "instance" values of its chart.
type Spec struct {
	Distribution struct {
		// Version is exact, or a range such as 2.x.
		Version         string `json:"version"`
		Artifact        string `json:"artifact"`
		Registry        string `json:"registry"`
		ImagePullSecret string `json:"imagePullSecret"`
	} `json:"distribution"`
	Components []string `json:"components"`
	Cluster    struct {
		Type                        string `json:"type"`
		Domain                      string `json:"domain"`
		Size                        string `json:"size"`
		Multitenant                 bool   `json:"multitenant"`
		TenantDefaultServiceAccount string `json:"tenantDefaultServiceAccount"`
	} `json:"cluster"`
	Sync      Sync `json:"sync"`
	Kustomize struct {
		Patches []kustomize.Patch `json:"patches"`
	} `json:"kustomize"`
}

// Sync describes the root source and the root Kustomization. An instance with no URL has neither.
type Sync struct {
	Name       string `json:"name"`
	Kind       string `json:"kind"`
	URL        string `json:"url"`
	Ref        string `json:"ref"`
	Path       string `json:"path"`
	PullSecret string `json:"pullSecret"`
	Provider   string `json:"provider"`
}

// IsInstance reports whether an object is a FluxInstance.
func IsInstance(o *unstructured.Unstructured) bool {
	return o.GroupVersionKind().GroupKind() == InstanceKind().GroupKind()
}

// Manages reports whether the operator applied an object.
func Manages(o metav1.Object) bool { return o.GetLabels()[flux.ManagedByLabel] == Name }

// Protects reports whether the operator has marked a live object, which may be nil, against kustomize-controller.
func Protects(live *unstructured.Unstructured) bool {
	const prune = "kustomize.toolkit.fluxcd.io/prune"
	return live != nil && Manages(live) && strings.EqualFold(live.GetAnnotations()[prune], "disabled")
}

// FromValues reads the values of a release of InstanceChart, whose objects go to the namespace.
func FromValues(values map[string]any, namespace string) (*Instance, error) {
	instance := &Instance{ObjectMeta: metav1.ObjectMeta{Name: InstanceName, Namespace: namespace}}
	fields, _ := values["instance"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &instance.Spec); err != nil {
		return nil, fmt.Errorf("reading the values under instance: %w", err)
	}
	return instance, nil
}

// Suspended reports whether the operator is told to leave the instance alone.
func (i *Instance) Suspended() bool {
	return strings.EqualFold(i.Annotations[ReconcileAnnotation], "disabled")
}

// SyncName returns the name of the root Kustomization and of its source.
func (i *Instance) SyncName() string { return cmp.Or(i.Spec.Sync.Name, i.Namespace) }

// Components returns the controllers that the instance runs.
func (i *Instance) Components() []string {
	if len(i.Spec.Components) == 0 {
		return []string{flux.Source, flux.Kustomize, flux.Helm, flux.Notification}
	}
	return flux.Sorted(i.Spec.Components)
}

// LikelyVersion returns the release of Flux by whose rules the repository is judged. For a range, only the
// operator knows the exact one. This is then the default version if it is in the range, or else the first version
// in the newest minor release that the range allows.
func (i *Instance) LikelyVersion() string {
	if exact, err := semver.StrictNewVersion(strings.TrimPrefix(i.Spec.Distribution.Version, "v")); err == nil {
		return "v" + exact.String()
	}
	allowed, err := semver.NewConstraint(cmp.Or(i.Spec.Distribution.Version, "2.x"))
	if err != nil || allowed.Check(semver.MustParse(flux.DefaultVersion)) {
		return flux.DefaultVersion
	}
	return cmp.Or(firstOfNewestMinor(allowed), flux.DefaultVersion)
}

// MayBeOlder reports whether the operator may select an earlier minor release than LikelyVersion. It selects among
// the releases in its artifact, and one that is pinned may not have the newest.
func (i *Instance) MayBeOlder() bool {
	artifact := path.Base(i.Spec.Distribution.Artifact)
	pinned := strings.Contains(artifact, "@") || strings.Contains(artifact, ":") && !strings.HasSuffix(artifact, ":latest")
	allowed, err := semver.NewConstraint(cmp.Or(i.Spec.Distribution.Version, "2.x"))
	earlier := semver.New(2, uint64(max(flux.Minor(i.LikelyVersion()), 1)-1), 0, "", "")
	return pinned && err == nil && allowed.Check(earlier)
}

// NewestVersion returns a version of the newest minor release that the operator may select, now or later.
func (i *Instance) NewestVersion() string {
	allowed, err := semver.NewConstraint(cmp.Or(i.Spec.Distribution.Version, "2.x"))
	if err != nil {
		return flux.DefaultVersion
	}
	return cmp.Or(firstOfNewestMinor(allowed), i.LikelyVersion())
}

// OldestVersion returns the oldest version that the operator may select.
func (i *Instance) OldestVersion() string {
	allowed, err := semver.NewConstraint(cmp.Or(i.Spec.Distribution.Version, "2.x"))
	for minor := uint64(0); err == nil && minor <= most; minor++ {
		if version := firstIn(allowed, minor); version != "" {
			return version
		}
	}
	return flux.OldestVersion
}

// most is the number of minor releases, and of patches in each, that are tried against a range.
const most = 30

// firstOfNewestMinor tries the versions in turn, because a range does not tell its bounds. It is empty if none fits.
func firstOfNewestMinor(allowed *semver.Constraints) string {
	for minor := uint64(most); minor > 0; minor-- {
		if version := firstIn(allowed, minor); version != "" {
			return version
		}
	}
	return ""
}

func firstIn(allowed *semver.Constraints, minor uint64) string {
	for patch := range uint64(most) {
		if version := semver.New(2, minor, patch, "", ""); allowed.Check(version) {
			return "v" + version.String()
		}
	}
	return ""
}
