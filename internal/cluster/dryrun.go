package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const fluxCLIManager = "flux"

// DryRun asks the server whether it would accept an object. It also returns
// the fields that the flux CLI set and the object no longer holds: Adopt lets those go.
func (c *Client) DryRun(ctx context.Context, object *unstructured.Unstructured) (leftovers []string, err error) {
	result, manager := object.DeepCopy(), managerFor(object)
	err = c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(result), client.FieldOwner(manager), client.ForceOwnership, client.DryRunAll)
	if err != nil {
		return nil, err
	}
	for path := range fieldsOf(result, fluxCLIManager).Difference(fieldsOf(result, manager)).Leaves().All() {
		leftovers = append(leftovers, path.String())
	}
	return leftovers, nil
}

func fieldsOf(object *unstructured.Unstructured, manager string) *fieldpath.Set {
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil {
			if set, err := ssa.FieldsToSet(*entry.FieldsV1); err == nil {
				return &set
			}
		}
	}
	return fieldpath.NewSet()
}

// Answer sorts the ways in which the API server turns a write down.
type Answer int

const (
	// Accepted is no error at all.
	Accepted Answer = iota
	// Unanswered says nothing about the object: a passing fault, or something that it needs is not there yet.
	Unanswered
	// NoSuchKind is a kind or version that the server does not serve.
	NoSuchKind
	// NoPermission is RBAC, refusing the caller.
	NoPermission
	// Malformed is an object that its schema rejects.
	Malformed
	// Immutable is a change that only a new object could have, which Flux makes if it is told to force.
	Immutable
	// Denied is admission: a policy or a webhook, also one that fails closed.
	Denied
)

// Classify is the one place that reads the API server's messages.
func Classify(err error) Answer {
	if err == nil {
		return Accepted
	}
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(err.Error(), p) })
	}
	switch {
	case meta.IsNoMatchError(err):
		return NoSuchKind
	case says("admission webhook", "failed calling webhook", "ValidatingAdmissionPolicy", "violates PodSecurity"):
		return Denied
	case apierrors.IsForbidden(err) && says(" cannot ", "attempting to grant RBAC permissions"):
		return NoPermission
	case says("immutable", "Forbidden: updates to", "can not be less than"):
		return Immutable
	case says("failed to create typed patch object"), apierrors.IsInvalid(err) && !says("storedVersions"):
		return Malformed
	}
	return Unanswered
}
