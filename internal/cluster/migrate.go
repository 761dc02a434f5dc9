package cluster

import (
	"context"
	"fmt"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/kube"
)

// Instances selects every object of a CRD, at the version that it stores.
func Instances(crd *apiextensionsv1.CustomResourceDefinition) Selection {
	version, _ := apihelpers.GetCRDStorageVersion(crd) // the server admits no CRD without one
	return Selection{Resource: schema.GroupVersionResource{Group: crd.Spec.Group, Version: version, Resource: crd.Spec.Names.Plural}}
}

// Migrate stores every object of a CRD at its storage version, so that an upgrade may drop the others.
func (c *Client) Migrate(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	instances := Instances(crd)
	objects, err := List[unstructured.Unstructured](ctx, c, instances)
	if err != nil {
		return fmt.Errorf("listing %s: %w", crd.Name, err)
	}
	err = kube.ForEach(objects, func(_ int, object *unstructured.Unstructured) error {
		// An empty patch makes the server encode the object anew.
		if err := c.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte("{}"))); err != nil {
			return client.IgnoreNotFound(err)
		}
		// A field manager at a version that is gone makes every later apply fail.
		return c.rewrite(ctx, object, func(live *unstructured.Unstructured) ([]ssa.JSONPatch, error) {
			return ssa.PatchMigrateToVersion(live, object.GetAPIVersion())
		})
	})
	if err == nil {
		migrated := crd.DeepCopy()
		migrated.Status.StoredVersions = []string{instances.Resource.Version}
		err = c.Status().Patch(ctx, migrated, client.MergeFrom(crd))
	}
	if err != nil {
		return fmt.Errorf("migrating %s: %w", crd.Name, err)
	}
	return nil
}
