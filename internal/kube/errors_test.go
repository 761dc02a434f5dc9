package kube

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestClassify(t *testing.T) {
	forbidden := func(text string) error { return apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New(text)) }
	invalid := func(text string) error {
		return apierrors.NewInvalid(
			schema.GroupKind{},
			"a",
			field.ErrorList{field.Invalid(field.NewPath("spec"), 1, text)},
		)
	}
	for _, c := range []struct {
		err       error
		want      Answer
		transient bool
	}{
		{nil, Accepted, false},
		{&meta.NoKindMatchError{}, NoSuchKind, false},
		{forbidden(`User "me" cannot patch resource "secrets"`), NoPermission, false},
		{forbidden(`admission webhook "x" denied the request: you cannot do this`), Denied, false},
		{forbidden("namespace a is being terminated"), Unanswered, false},
		{invalid("field is immutable"), Immutable, false},
		{invalid("must be a string"), Malformed, false},
		{apierrors.NewInternalError(errors.New(`failed calling webhook "x"`)), Denied, false},
		{apierrors.NewInternalError(errors.New("etcdserver: leader changed")), Unanswered, true},
		{apierrors.NewTooManyRequests("later", 1), Unanswered, true},
	} {
		if got := Classify(c.err); got != c.want || IsTransient(c.err) != c.transient {
			t.Errorf("%v: got %d, and transient %t", c.err, got, IsTransient(c.err))
		}
	}
}
