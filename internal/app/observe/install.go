package observe

import (
	"cmp"
	"context"
	"os"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// namespace returns Flux's namespace, by the flux CLI's rules.
func namespace(cfg *config.Config, access cluster.Access) string {
	var ofContext string
	if raw, err := access.Flags.ToRawKubeConfigLoader().RawConfig(); err == nil && access.NamespaceFromContext {
		if current := raw.Contexts[cmp.Or(*access.Flags.Context, raw.CurrentContext)]; current != nil {
			ofContext = current.Namespace
		}
	}
	return cmp.Or(cfg.Namespace, ofContext, os.Getenv("FLUX_SYSTEM_NAMESPACE"), "flux-system")
}

func listFlux[T any](ctx context.Context, api *cluster.Client, kind, namespace string) ([]*T, error) {
	return cluster.List[T](ctx, api, cluster.Selection{Resource: cluster.FluxResource(kind), Namespace: namespace})
}

func readInstall(ctx context.Context, api *cluster.Client, namespace string) state.Install {
	i := state.Install{Namespace: namespace}
	var rootsErr, sourcesErr error
	var deployments state.Observed[[]*appsv1.Deployment]
	var pods state.Observed[[]*corev1.Pod]
	parallel(
		func() {
			const kind = kustomizev1.KustomizationKind
			i.Kustomizations, rootsErr = listFlux[kustomizev1.Kustomization](ctx, api, kind, namespace)
		},
		func() {
			i.GitRepositories, sourcesErr = listFlux[kube.Source](ctx, api, sourcev1.GitRepositoryKind, namespace)
		},
		func() {
			deployments = list[appsv1.Deployment](ctx, api, "deployments.apps", namespace, kube.PartOfFlux)
		},
		func() { pods = list[corev1.Pod](ctx, api, "pods", namespace, "") },
	)
	i.Deployments, i.Pods = deployments.Value, pods.Value
	i.Err = cmp.Or(rootsErr, sourcesErr, unlessForbidden(deployments.Err), unlessForbidden(pods.Err))
	if i.Err != nil {
		return i
	}

	i.Root = findRoot(&i)
	if i.Root == nil {
		i.Source, _ = i.Managed()
		if len(i.GitRepositories) == 1 {
			i.Source = i.GitRepositories[0]
		}
		return i
	}
	key, sources := kube.SourceKey(i.Root), i.GitRepositories
	if kind := i.Root.Spec.SourceRef.Kind; kind != sourcev1.GitRepositoryKind || key.Namespace != namespace {
		sources, i.Err = listFlux[kube.Source](ctx, api, kind, key.Namespace)
	}
	i.Source = kube.Named(sources, key.Name)
	return i
}

func unlessForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// findRoot returns the Kustomization that the flux CLI would have made; else the one
// that applies Flux itself; else the first that no other applies.
func findRoot(i *state.Install) *kustomizev1.Kustomization {
	_, root := i.Managed()
	if controller := kube.Named(i.Deployments, flux.Kustomize); root == nil && controller != nil {
		root = kube.Named(i.Kustomizations, controller.Labels[flux.OwnerNameLabel])
	}
	for _, k := range i.Kustomizations {
		owner := k.Labels[flux.OwnerNameLabel]
		if root == nil && (owner == "" || owner == k.Name) && k.Labels[flux.ManagedByLabel] != kube.Manager {
			root = k
		}
	}
	return root
}
