package kube

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
)

// IsAbsent reports whether an error says that an object, or its whole kind, does not exist.
func IsAbsent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// Answer sorts the ways in which the API server turns a write down.
type Answer int

const (
	// Accepted means that there was no error.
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
