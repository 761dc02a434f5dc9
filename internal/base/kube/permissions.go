package kube

import (
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Permission is something that the caller may or may not do.
type Permission = authorizationv1.ResourceAttributes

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
	// The guess is correct for all of Flux's kinds, and works before they are served.
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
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
