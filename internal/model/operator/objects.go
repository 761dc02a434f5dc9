package operator

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	"github.com/fluxcd/pkg/apis/meta"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// SyncObjects returns the source and the root Kustomization that the operator makes, with the instance's patches.
// The source may be of any kind. For an OCIRepository, its ref is a tag.
func (i *Instance) SyncObjects() (*kube.Source, *kustomizev1.Kustomization, error) {
	sync := i.Spec.Sync
	name := metav1.ObjectMeta{Name: i.SyncName(), Namespace: i.Namespace}
	source := &kube.Source{ObjectMeta: name, Spec: sourcev1.GitRepositorySpec{URL: sync.URL, Provider: sync.Provider}}
	source.SetGroupVersionKind(sourcev1.GroupVersion.WithKind(cmp.Or(sync.Kind, sourcev1.GitRepositoryKind)))
	source.Spec.Reference = &sourcev1.GitRepositoryRef{Name: sync.Ref}
	if source.Kind == sourcev1.OCIRepositoryKind {
		source.Spec.Reference = &sourcev1.GitRepositoryRef{Tag: sync.Ref}
	}
	if sync.PullSecret != "" {
		source.Spec.SecretRef = &meta.LocalObjectReference{Name: sync.PullSecret}
	}
	root := &kustomizev1.Kustomization{ObjectMeta: name, Spec: kustomizev1.KustomizationSpec{
		Interval: metav1.Duration{Duration: 10 * time.Minute}, Path: sync.Path, Prune: true,
		SourceRef: kustomizev1.CrossNamespaceSourceReference{Kind: source.Kind, Name: source.Name},
	}}
	root.SetGroupVersionKind(kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind))

	if i.Spec.Cluster.Multitenant {
		root.Spec.ServiceAccountName = flux.Kustomize
	}

	patched := i.patch(source, root)
	sources := kube.AllAs[kube.Source](patched, source.Kind)
	roots := kube.AllAs[kustomizev1.Kustomization](patched, root.Kind)
	if len(sources) != 1 || len(roots) != 1 {
		return nil, nil, fmt.Errorf("after kustomize.patches, the %s or the root Kustomization is not valid", source.Kind)
	}
	return sources[0], roots[0], nil
}

// Controllers returns an outline of each Deployment that the operator makes: its labels, upstream's requests and
// priority, and what the instance's patches add. The real pods request at least as much, unless a patch lowers that.
func (i *Instance) Controllers() []*unstructured.Unstructured {
	var outlines []runtime.Object
	for _, name := range i.Components() {
		d := flux.Outline(name, i.Namespace)
		manager := &d.Spec.Template.Spec.Containers[0]
		manager.Args = append(manager.Args, i.lockdown(name)...)
		if i.Spec.Cluster.Size == "small" { // the other sizes only raise the amounts
			manager.Resources.Limits[corev1.ResourceMemory] = resource.MustParse("512Mi")
		}
		outlines = append(outlines, d)
	}
	return i.patch(outlines...)
}

// Customize returns the manifests of a Flux as they would be with the instance's lockdown and patches.
func (i *Instance) Customize(manifests []*unstructured.Unstructured) []*unstructured.Unstructured {
	var objects []runtime.Object
	for _, o := range manifests {
		d, err := kube.As[appsv1.Deployment](o)
		if o.GetKind() != "Deployment" || err != nil || len(d.Spec.Template.Spec.Containers) == 0 {
			objects = append(objects, o)
			continue
		}
		manager := &d.Spec.Template.Spec.Containers[0]
		manager.Args = append(manager.Args, i.lockdown(d.Name)...)
		objects = append(objects, d)
	}
	return i.patch(objects...)
}

// lockdown returns the arguments that cluster.multitenant gives a controller.
func (i *Instance) lockdown(controller string) (arguments []string) {
	if !i.Spec.Cluster.Multitenant || controller == flux.Source {
		return nil
	}
	arguments = []string{"--no-cross-namespace-refs=true"}
	if controller == flux.Kustomize {
		arguments = append(arguments, "--no-remote-bases=true")
	}
	if controller == flux.Kustomize || controller == flux.Helm {
		account := cmp.Or(i.Spec.Cluster.TenantDefaultServiceAccount, "default")
		arguments = append(arguments, "--default-service-account="+account)
	}
	return arguments
}

// patch applies each patch that fits the objects. One that does not is for a field or an object that only the
// operator's full manifests have, and the operator reports it if it is wrong.
func (i *Instance) patch(objects ...runtime.Object) []*unstructured.Unstructured {
	var manifests []byte
	for _, o := range objects {
		text, _ := json.Marshal(o) // API types always marshal
		manifests = fmt.Appendf(manifests, "---\n%s\n", text)
	}
	for _, patch := range i.Spec.Kustomize.Patches {
		if patched, err := (kube.Overlay{Patches: []kustomize.Patch{patch}}).Apply(manifests); err == nil {
			manifests = patched
		}
	}
	patched, _ := ssautils.ReadObjects(bytes.NewReader(manifests)) // the callers notice an object that is missing
	return patched
}
