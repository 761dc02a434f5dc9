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
		err  error
		want Answer
	}{
		{nil, Accepted},
		{&meta.NoKindMatchError{}, NoSuchKind},
		{forbidden(`User "me" cannot patch resource "secrets"`), NoPermission},
		{forbidden(`admission webhook "x" denied the request: you cannot do this`), Denied},
		{forbidden("namespace a is being terminated"), Unanswered},
		{invalid("field is immutable"), Immutable},
		{invalid("must be a string"), Malformed},
		{apierrors.NewInternalError(errors.New(`failed calling webhook "x"`)), Denied},
		{apierrors.NewInternalError(errors.New("etcdserver: leader changed")), Unanswered},
		{apierrors.NewTooManyRequests("later", 1), Unanswered},
	} {
		if got := Classify(c.err); got != c.want {
			t.Errorf("%v: got %d", c.err, got)
		}
	}
}
