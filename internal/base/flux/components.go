// Package flux states what fluxstrap knows about Flux itself: its controllers,
// the kinds that each serves, and its releases.
package flux

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The controllers, by the names of their Deployments.
const (
	Source          = "source-controller"
	Kustomize       = "kustomize-controller"
	Helm            = "helm-controller"
	Notification    = "notification-controller"
	ImageReflector  = "image-reflector-controller"
	ImageAutomation = "image-automation-controller"
	SourceWatcher   = "source-watcher"
)

// Labels that Flux's manifests and kustomize-controller put on objects.
const (
	ComponentLabel      = "app.kubernetes.io/component"
	ManagedByLabel      = "app.kubernetes.io/managed-by"
	OwnerNameLabel      = "kustomize.toolkit.fluxcd.io/name"
	OwnerNamespaceLabel = "kustomize.toolkit.fluxcd.io/namespace"
	ShardLabel          = "sharding.fluxcd.io/key"
)

// Components returns every controller, in the order in which the flux CLI lists them.
func Components() []string {
	return []string{Source, Kustomize, Helm, Notification, ImageReflector, ImageAutomation, SourceWatcher}
}

// Core returns the controllers without which nothing syncs.
func Core() []string { return []string{Source, Kustomize} }

// ControllerOf returns the controller that a Deployment runs, which for a shard is its name's start; empty for none.
func ControllerOf(deployment string) string {
	for _, controller := range Components() {
		if strings.HasPrefix(deployment+"-", controller+"-") {
			return controller
		}
	}
	return ""
}

// Kind is a custom resource that a controller serves.
type Kind struct {
	schema.GroupKind
	Plural string
	Owner  string
	// Watchers are the other controllers that do not start without this kind's CRD.
	Watchers []string
}

// CRD returns the name of the kind's CustomResourceDefinition.
func (k Kind) CRD() string { return k.Plural + "." + k.Group }

// In reports whether a release of Flux 2 has the kind.
func (k Kind) In(fluxVersion string) bool {
	isRecent := k.Kind == "ExternalArtifact" || k.Kind == "ArtifactGenerator"
	return !isRecent || Has(fluxVersion, ExternalArtifacts)
}

// Version returns the API version at which Flux 2.8 and 2.9 store the kind. It is only the first one to try.
func (k Kind) Version() string {
	switch k.Kind {
	case "HelmRelease":
		return "v2"
	case "Alert", "Provider":
		return "v1beta3"
	case "ArtifactGenerator":
		return "v1beta1"
	}
	return "v1"
}

// Kinds returns the custom resources of Flux 2.8 and 2.9.
func Kinds() []Kind {
	kind := func(group, name, plural, owner string, watchers ...string) Kind {
		return Kind{schema.GroupKind{Group: group + ".fluxcd.io", Kind: name}, plural, owner, watchers}
	}
	return []Kind{
		kind("source.toolkit", "GitRepository", "gitrepositories", Source, Kustomize, ImageAutomation, SourceWatcher),
		kind("source.toolkit", "OCIRepository", "ocirepositories", Source, Kustomize, Helm, SourceWatcher),
		kind("source.toolkit", "Bucket", "buckets", Source, Kustomize, SourceWatcher),
		kind("source.toolkit", "HelmRepository", "helmrepositories", Source),
		kind("source.toolkit", "HelmChart", "helmcharts", Source, Helm),
		kind("source.toolkit", "ExternalArtifact", "externalartifacts", Source, SourceWatcher),
		kind("kustomize.toolkit", "Kustomization", "kustomizations", Kustomize),
		kind("helm.toolkit", "HelmRelease", "helmreleases", Helm),
		kind("notification.toolkit", "Alert", "alerts", Notification),
		kind("notification.toolkit", "Provider", "providers", Notification),
		kind("notification.toolkit", "Receiver", "receivers", Notification),
		kind("image.toolkit", "ImageRepository", "imagerepositories", ImageReflector),
		kind("image.toolkit", "ImagePolicy", "imagepolicies", ImageReflector, ImageAutomation),
		kind("image.toolkit", "ImageUpdateAutomation", "imageupdateautomations", ImageAutomation),
		kind("source.extensions", "ArtifactGenerator", "artifactgenerators", SourceWatcher),
	}
}

// KindOf looks up a kind among Flux's own.
func KindOf(gk schema.GroupKind) (Kind, bool) {
	kinds := Kinds()
	i := slices.IndexFunc(kinds, func(k Kind) bool { return k.GroupKind == gk })
	if i < 0 {
		return Kind{}, false
	}
	return kinds[i], true
}

// GroupOf returns the API group of one of Flux's kinds; empty for any other name.
func GroupOf(kind string) string { return groups()[kind] }

var groups = sync.OnceValue(func() map[string]string {
	byKind := map[string]string{}
	for _, k := range Kinds() {
		byKind[k.Kind] = k.Group
	}
	return byKind
})

// KindsFor returns the kinds that the given controllers own or watch.
func KindsFor(components []string) []Kind {
	chosen := func(c string) bool { return slices.Contains(components, c) }
	return slices.DeleteFunc(Kinds(), func(k Kind) bool {
		return !chosen(k.Owner) && !slices.ContainsFunc(k.Watchers, chosen)
	})
}

// Sorted returns the known controllers among components, once each, in the flux CLI's order.
func Sorted(components []string) []string {
	return slices.DeleteFunc(Components(), func(c string) bool { return !slices.Contains(components, c) })
}

// Without returns the components that are not among others.
func Without(components, others []string) []string {
	return slices.DeleteFunc(slices.Clone(components), func(c string) bool { return slices.Contains(others, c) })
}

// Short lists controllers without their common suffix: "source, kustomize".
func Short(components []string) string {
	return strings.ReplaceAll(strings.Join(components, ", "), "-controller", "")
}
