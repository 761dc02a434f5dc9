package facts

import (
	"cmp"
	"context"
	"os"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/flux"
)

// Install is the Flux in one namespace, as far as there is one.
type Install struct {
	Namespace string
	// Err is why the Kustomizations or their source could not be read.
	Err         error
	Deployments []*appsv1.Deployment
	Pods        []*corev1.Pod
	// Root is the Kustomization from which all others come, under whatever name, and Source is what it reads.
	// With no root, Source may still be a GitRepository that stands alone.
	Root   *kustomizev1.Kustomization
	Source *cluster.Source

	Kustomizations  []*kustomizev1.Kustomization
	GitRepositories []*sourcev1.GitRepository
}

// Namespace returns Flux's namespace, by the flux CLI's rules.
func Namespace(cfg *config.Config, access cluster.Access) string {
	var ofContext string
	if raw, err := access.Flags.ToRawKubeConfigLoader().RawConfig(); err == nil && access.NamespaceFromContext {
		if current := raw.Contexts[cmp.Or(*access.Flags.Context, raw.CurrentContext)]; current != nil {
			ofContext = current.Namespace
		}
	}
	return cmp.Or(cfg.Namespace, ofContext, os.Getenv("FLUX_SYSTEM_NAMESPACE"), "flux-system")
}

// Named returns the object with the given name, or nil.
func Named[T client.Object](objects []T, name string) (found T) {
	if i := slices.IndexFunc(objects, func(o T) bool { return o.GetName() == name }); i >= 0 {
		found = objects[i]
	}
	return found
}

// Down reports whether a Deployment is missing, or has no working pod. The status of one that was just scaled to zero still counts its pod.
func Down(d *appsv1.Deployment) bool {
	return d == nil || d.Status.AvailableReplicas == 0 || *d.Spec.Replicas == 0
}

// SourceKey returns where a Kustomization's source is.
func SourceKey(k *kustomizev1.Kustomization) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(k.Spec.SourceRef.Namespace, k.Namespace), Name: k.Spec.SourceRef.Name}
}

// FromGit reports whether the install's source is a Git repository.
func (i *Install) FromGit() bool {
	return i.Source != nil && i.Source.Kind == sourcev1.GitRepositoryKind
}

// SecretName returns the Secret that the source authenticates with; empty for none.
func (i *Install) SecretName() string {
	if i.Source == nil || i.Source.Spec.SecretRef == nil {
		return ""
	}
	return i.Source.Spec.SecretRef.Name
}

func (i *Install) read(ctx context.Context, kube *cluster.Client) {
	var rootsErr, sourcesErr error
	parallel(func() {
		selection := cluster.Selection{Resource: cluster.FluxResource(kustomizev1.KustomizationKind), Namespace: i.Namespace}
		i.Kustomizations, rootsErr = cluster.List[kustomizev1.Kustomization](ctx, kube, selection)
	}, func() {
		selection := cluster.Selection{Resource: cluster.FluxResource(sourcev1.GitRepositoryKind), Namespace: i.Namespace}
		i.GitRepositories, sourcesErr = cluster.List[sourcev1.GitRepository](ctx, kube, selection)
	}, func() { // a caller who may not read these two is told so by the check of rights
		selection := cluster.Selection{Resource: cluster.Resource("apps", "deployments"), Namespace: i.Namespace, Labels: cluster.PartOfFlux}
		i.Deployments, _ = cluster.List[appsv1.Deployment](ctx, kube, selection)
	}, func() {
		i.Pods, _ = cluster.List[corev1.Pod](ctx, kube, cluster.Selection{Resource: cluster.Resource("", "pods"), Namespace: i.Namespace})
	})
	if i.Err = cmp.Or(rootsErr, sourcesErr); i.Err != nil {
		return
	}

	if i.Root = i.findRoot(); i.Root == nil {
		if i.Source = Named(i.GitRepositories, i.Namespace); i.Source == nil && len(i.GitRepositories) == 1 {
			i.Source = i.GitRepositories[0]
		}
		return
	}
	key, sources := SourceKey(i.Root), i.GitRepositories
	if kind := i.Root.Spec.SourceRef.Kind; kind != sourcev1.GitRepositoryKind || key.Namespace != i.Namespace {
		sources, i.Err = cluster.List[cluster.Source](ctx, kube, cluster.Selection{Resource: cluster.FluxResource(kind), Namespace: key.Namespace})
	}
	i.Source = Named(sources, key.Name)
}

// findRoot takes the Kustomization that the flux CLI would have made; else the one
// that applies Flux itself; else the first that no other applies.
func (i *Install) findRoot() *kustomizev1.Kustomization {
	root := Named(i.Kustomizations, i.Namespace)
	if controller := Named(i.Deployments, flux.Kustomize); root == nil && controller != nil {
		root = Named(i.Kustomizations, controller.Labels[flux.OwnerNameLabel])
	}
	for _, k := range i.Kustomizations {
		owner := k.Labels[flux.OwnerNameLabel]
		if root == nil && (owner == "" || owner == k.Name) && k.Labels[flux.ManagedByLabel] != cluster.Manager {
			root = k
		}
	}
	return root
}

// RootOrDefault returns the root; with none, the one that the flux CLI would have made.
func (i *Install) RootOrDefault() *kustomizev1.Kustomization {
	standIn := &kustomizev1.Kustomization{}
	standIn.Name, standIn.Namespace = i.Namespace, i.Namespace
	standIn.Spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{Kind: sourcev1.GitRepositoryKind, Name: cmp.Or(i.Source, &cluster.Source{}).Name}
	return cmp.Or(i.Root, standIn)
}
