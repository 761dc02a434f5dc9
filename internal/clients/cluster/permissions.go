package cluster

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// MissingPermissions returns those of the permissions that the caller does not have.
func (c *Client) MissingPermissions(ctx context.Context, permissions []kube.Permission) ([]kube.Permission, error) {
	if admin, err := c.may(ctx, kube.Permission{Verb: "*", Group: "*", Resource: "*"}); admin || err != nil {
		return nil, err
	}
	allowed := make([]bool, len(permissions))
	err := kube.ForEach(permissions, func(i int, permission kube.Permission) (err error) {
		allowed[i], err = c.may(ctx, permission)
		return err
	})
	var missing []kube.Permission
	for i, permission := range permissions {
		if !allowed[i] {
			missing = append(missing, permission)
		}
	}
	return missing, err
}

func (c *Client) may(ctx context.Context, permission kube.Permission) (bool, error) {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &permission
	review, err := c.typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	if namespace, ok := elsewhere(permission.Namespace, review.Status.Reason); ok && permission.Resource == "leases" {
		permission.Namespace = namespace
		return c.may(ctx, permission)
	}
	return review.Status.Allowed, nil
}
