package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Permission is something that the caller may or may not do.
type Permission = authorizationv1.ResourceAttributes

// MissingPermissions returns those of the permissions that the caller does not have.
func (c *Client) MissingPermissions(ctx context.Context, permissions []Permission) ([]Permission, error) {
	if admin, err := c.may(ctx, Permission{Verb: "*", Group: "*", Resource: "*"}); admin || err != nil {
		return nil, err
	}
	allowed := make([]bool, len(permissions))
	err := ForEach(permissions, func(i int, permission Permission) (err error) {
		allowed[i], err = c.may(ctx, permission)
		return err
	})
	var missing []Permission
	for i, permission := range permissions {
		if !allowed[i] {
			missing = append(missing, permission)
		}
	}
	return missing, err
}

func (c *Client) may(ctx context.Context, permission Permission) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &permission}}
	review, err := c.typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// Permissions spells out verbs on one resource.
func Permissions(group, resource, namespace string, verbs ...string) []Permission {
	permissions := make([]Permission, len(verbs))
	for i, verb := range verbs {
		permissions[i] = Permission{Verb: verb, Group: group, Resource: resource, Namespace: namespace}
	}
	return permissions
}

// PermissionsOn spells out verbs on objects like the given one.
func PermissionsOn(object *unstructured.Unstructured, verbs ...string) []Permission {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind()) // correct for all of Flux's, also before they are served
	return Permissions(resource.Group, resource.Resource, object.GetNamespace(), verbs...)
}

// DescribePermissions writes permissions a line per resource: "create, patch deployments.apps in flux-system".
func DescribePermissions(permissions []Permission) []string {
	verbs := map[string][]string{}
	for _, r := range permissions {
		resource := strings.TrimSuffix(r.Resource+"."+r.Group, ".")
		if r.Namespace != "" {
			resource += " in " + r.Namespace
		}
		if !slices.Contains(verbs[resource], r.Verb) {
			verbs[resource] = append(verbs[resource], r.Verb)
		}
	}
	var lines []string
	for _, resource := range slices.Sorted(maps.Keys(verbs)) {
		lines = append(lines, strings.Join(verbs[resource], ", ")+" "+resource)
	}
	return lines
}
