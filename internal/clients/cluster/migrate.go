package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// Instances selects every object of a CRD, at the version that it stores.
func Instances(crd *apiextensionsv1.CustomResourceDefinition) Selection {
	version, _ := apihelpers.GetCRDStorageVersion(crd) // the server admits no CRD without one
	return Selection{
		Resource: schema.GroupVersionResource{Group: crd.Spec.Group, Version: version, Resource: crd.Spec.Names.Plural},
	}
}

// Conversion returns a changed copy of an object, or the object itself if it needs no change.
type Conversion func(*unstructured.Unstructured) (*unstructured.Unstructured, error)

// Migrate prepares the objects of a CRD for its next definition, which may lack the versions that they use.
// It can be repeated after an interruption at any point.
func (c *Client) Migrate(
	ctx context.Context, next *apiextensionsv1.CustomResourceDefinition, convert Conversion,
) error {
	if err := c.migrate(ctx, next, convert); err != nil {
		return fmt.Errorf("migrating %s: %w", next.Name, err)
	}
	return nil
}

func (c *Client) migrate(
	ctx context.Context, next *apiextensionsv1.CustomResourceDefinition, convert Conversion,
) error {
	// The CRD is read again, because a running Flux may have replaced it since the plan was made.
	crd, err := Get[apiextensionsv1.CustomResourceDefinition](ctx, c, "", next.Name)
	if err != nil || crd == nil {
		return err
	}
	// Flux's CRDs have no conversion webhook, so this must come first: a new storage version drops removed fields.
	if Instances(crd) != Instances(next) {
		if err := c.updateAll(ctx, Instances(crd), convert); err != nil {
			return err
		}
	}
	if !kube.HasVersion(next, Instances(crd).Resource.Version) {
		crd, err = c.serveBoth(ctx, crd, next)
		if err != nil {
			return err
		}
	}
	if err := c.updateAll(ctx, Instances(crd), withCurrentManagers); err != nil {
		return err
	}
	migrated := crd.DeepCopy()
	migrated.Status.StoredVersions = []string{Instances(crd).Resource.Version}
	return c.Status().Patch(ctx, migrated, client.MergeFrom(crd))
}

// serveBoth gives a CRD the versions of its next definition, and keeps the others beside them.
// No release of Flux serves both its oldest and its newest APIs, and this needs none that does.
func (c *Client) serveBoth(
	ctx context.Context, crd, next *apiextensionsv1.CustomResourceDefinition,
) (*apiextensionsv1.CustomResourceDefinition, error) {
	both := crd.DeepCopy()
	both.Spec.Versions = slices.Clone(next.Spec.Versions)
	for _, old := range crd.Spec.Versions {
		if !kube.HasVersion(next, old.Name) {
			old.Storage = false
			both.Spec.Versions = append(both.Spec.Versions, old)
		}
	}
	return both, c.Patch(ctx, both, client.MergeFrom(crd), client.FieldOwner(kube.ApplyManager))
}

// withCurrentManagers moves an object's managedFields to its own version. An entry at a version that is gone makes
// every later apply fail. It always returns a copy: any write makes the API server store the object again.
func withCurrentManagers(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	moved, entries := object.DeepCopy(), object.GetManagedFields()
	for i := range entries {
		entries[i].APIVersion = object.GetAPIVersion()
	}
	moved.SetManagedFields(entries)
	return moved, nil
}

// updateAll converts every object of a resource.
//
// "Not found" starts the pass again, and is never taken for a deleted object: an API server that has not yet seen
// the CRD's new version gives the same answer, and the object would stay stored at a version that is then removed.
func (c *Client) updateAll(ctx context.Context, s Selection, convert Conversion) error {
	resource := c.dynamic.Resource(s.Resource)
	update := func(object *unstructured.Unstructured) error {
		converted, err := convert(object)
		if err == nil && converted != object {
			options := metav1.UpdateOptions{FieldManager: kube.ApplyManager}
			_, err = resource.Namespace(object.GetNamespace()).Update(ctx, converted, options)
		}
		return err
	}
	backoff := wait.Backoff{Steps: 10, Duration: 50 * time.Millisecond, Factor: 2}
	return retry.OnError(backoff, apierrors.IsNotFound, func() error {
		list, err := resource.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		return kube.ForEach(list.Items, func(_ int, object unstructured.Unstructured) error {
			err := update(&object)
			for tries := 0; apierrors.IsConflict(err) && tries < backoff.Steps; tries++ {
				var live *unstructured.Unstructured
				live, err = resource.Namespace(object.GetNamespace()).Get(ctx, object.GetName(), metav1.GetOptions{})
				if err == nil {
					err = update(live)
				}
			}
			if err != nil {
				return fmt.Errorf("%s/%s: %w", object.GetNamespace(), object.GetName(), err)
			}
			return nil
		})
	})
}
