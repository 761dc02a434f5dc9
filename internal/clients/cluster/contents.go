package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

const parallelLists = 8

// InNamespace returns the metadata of every object that is deleted with a namespace, except Events.
// With an empty name, it returns that of every object, also of the cluster-wide ones.
// If some kinds cannot be read, it returns the objects of the others together with the error.
func (c *Client) InNamespace(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	kinds, discoveryErr := c.deletableKinds(namespace == metav1.NamespaceAll)
	objects := make([][]*unstructured.Unstructured, len(kinds))
	errs := make([]error, len(kinds))
	var group errgroup.Group
	group.SetLimit(parallelLists)
	for i, kind := range kinds {
		group.Go(func() error {
			objects[i], errs[i] = c.listMetadata(ctx, kind, namespace)
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	return slices.Concat(objects...), errors.Join(discoveryErr, errors.Join(errs...))
}

// OfKind returns the metadata of every custom resource of a CRD, in all namespaces.
func (c *Client) OfKind(ctx context.Context, crd *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	definition, err := kube.As[apiextensionsv1.CustomResourceDefinition](crd)
	if err != nil {
		return nil, err
	}
	spec := definition.Spec
	var served []string
	for _, version := range spec.Versions {
		switch {
		case version.Served && version.Storage: // This version needs no conversion webhook, so it goes first.
			served = slices.Insert(served, 0, version.Name)
		case version.Served:
			served = append(served, version.Name)
		}
	}
	if len(served) == 0 {
		return nil, fmt.Errorf("listing %s: the CRD serves no version", crd.GetName())
	}
	kind := schema.GroupVersionKind{Group: spec.Group, Version: served[0], Kind: spec.Names.Kind}
	return c.listMetadata(ctx, kind, metav1.NamespaceAll)
}

// deletableKinds returns the kinds that can be listed and deleted, even if some API groups do not answer.
func (c *Client) deletableKinds(withClusterWide bool) ([]schema.GroupVersionKind, error) {
	lists, err := c.typed.Discovery().ServerPreferredResources()
	if err != nil {
		err = fmt.Errorf("discovering the cluster's resources: %w", err)
	}
	var kinds []schema.GroupVersionKind
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		for _, resource := range list.APIResources {
			kind := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)
			isEvent := kind.Kind == "Event" && (kind.Group == "" || kind.Group == "events.k8s.io")
			if !isEvent && (resource.Namespaced || withClusterWide) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds, err
}

func (c *Client) listMetadata(
	ctx context.Context, kind schema.GroupVersionKind, namespace string,
) ([]*unstructured.Unstructured, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := c.List(ctx, list, client.InNamespace(namespace))
	if err != nil && !kube.IsAbsent(err) {
		return nil, fmt.Errorf("listing %s: %w", kind.GroupKind(), err)
	}
	var objects []*unstructured.Unstructured
	for _, item := range list.Items {
		// kubectl apply copies the whole object into this annotation, including a Secret's data.
		delete(item.Annotations, corev1.LastAppliedConfigAnnotation)
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&item)
		if err != nil {
			return objects, fmt.Errorf("reading %s %s: %w", kind.Kind, item.Name, err)
		}
		object := &unstructured.Unstructured{Object: fields}
		object.SetGroupVersionKind(kind)
		objects = append(objects, object)
	}
	return objects, nil
}
