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

// Right is something that the caller may or may not do.
type Right = authorizationv1.ResourceAttributes

// Lacking returns those of the rights that the caller does not have.
func (c *Client) Lacking(ctx context.Context, rights []Right) ([]Right, error) {
	if admin, err := c.may(ctx, Right{Verb: "*", Group: "*", Resource: "*"}); admin || err != nil {
		return nil, err
	}
	allowed := make([]bool, len(rights))
	err := ForEach(rights, func(i int, right Right) (err error) {
		allowed[i], err = c.may(ctx, right)
		return err
	})
	var lacking []Right
	for i, right := range rights {
		if !allowed[i] {
			lacking = append(lacking, right)
		}
	}
	return lacking, err
}

func (c *Client) may(ctx context.Context, right Right) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
	review, err := c.typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// Rights spells out verbs on one resource.
func Rights(group, resource, namespace string, verbs ...string) []Right {
	rights := make([]Right, len(verbs))
	for i, verb := range verbs {
		rights[i] = Right{Verb: verb, Group: group, Resource: resource, Namespace: namespace}
	}
	return rights
}

// RightsOn spells out verbs on objects like the given one.
func RightsOn(object *unstructured.Unstructured, verbs ...string) []Right {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind()) // right for all of Flux's, also before they are served
	return Rights(resource.Group, resource.Resource, object.GetNamespace(), verbs...)
}

// Describe writes rights a line per resource: "create, patch deployments.apps in flux-system".
func Describe(rights []Right) []string {
	verbs := map[string][]string{}
	for _, r := range rights {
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
