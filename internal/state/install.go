package state

import (
	"cmp"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Install is the Flux in one namespace, as far as there is one.
type Install struct {
	Namespace string
	// Err is why the objects in the namespace could not be read.
	Err error
	// Deployments and Pods are empty for a user who may not list them.
	Deployments []*appsv1.Deployment
	Pods        []*corev1.Pod
	// Root is the Kustomization from which all others come, under whatever name, and Source is what it reads.
	// With no root, Source may still be a GitRepository that stands alone.
	Root   *kustomizev1.Kustomization
	Source *kube.Source

	Kustomizations  []*kustomizev1.Kustomization
	GitRepositories []*sourcev1.GitRepository
}

// Version returns the version of Flux that the Deployments have; empty if there are none.
func (i *Install) Version() string {
	if d := kube.Named(i.Deployments, flux.Kustomize); d != nil {
		return d.Labels[manifestgen.VersionLabelKey]
	}
	return ""
}

// GitSource returns the root's source if that is a GitRepository, and else nil.
func (i *Install) GitSource() *kube.Source {
	if !i.FromGit() {
		return nil
	}
	return i.Source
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

// RootOrDefault returns the root; with none, the one that the flux CLI would have made.
func (i *Install) RootOrDefault() *kustomizev1.Kustomization {
	standIn := &kustomizev1.Kustomization{}
	standIn.Name, standIn.Namespace = i.Namespace, i.Namespace
	standIn.Spec.SourceRef.Kind = sourcev1.GitRepositoryKind
	standIn.Spec.SourceRef.Name = cmp.Or(i.Source, &kube.Source{}).Name
	return cmp.Or(i.Root, standIn)
}

// Managed returns the two objects that install writes, which are named after the namespace. Either may be nil.
// They differ from Source and Root only in a Flux that was set up in another way.
func (i *Install) Managed() (*sourcev1.GitRepository, *kustomizev1.Kustomization) {
	return kube.Named(i.GitRepositories, i.Namespace), kube.Named(i.Kustomizations, i.Namespace)
}

// HasSynced reports whether Flux has ever applied the repository.
func (i *Install) HasSynced() bool { return i.Root != nil && i.Root.Status.LastAppliedRevision != "" }
