package validate

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Rejection is why the API server would reject the update of an object. Its Field is empty if there is no reason.
type Rejection struct {
	Field string
	// Certain is false if a default or a hidden value may make the two versions equal.
	Certain bool
}

// Updates judges updates by the immutable fields of the built-in kinds, and by the transition rules of CRDs.
// It is not safe for concurrent use.
type Updates struct {
	definitions scan.Definitions
	schemas     map[schema.GroupVersionKind]*customSchema
}

// NewUpdates returns Updates for a cluster with these CRDs.
func NewUpdates(definitions scan.Definitions) *Updates {
	return &Updates{definitions, map[schema.GroupVersionKind]*customSchema{}}
}

// HasImmutableFields reports whether Judge can reject an update of a kind.
func (u *Updates) HasImmutableFields(kind schema.GroupKind) bool {
	return u.definitions[kind] != nil || immutableFields(kind) != nil
}

// Judge compares two manifests of one object.
func (u *Updates) Judge(old, next scan.Object) Rejection {
	kind := next.GroupVersionKind()
	if !scan.IsBuiltIn(kind.Group) {
		return u.judgeCustom(old, next)
	}
	var worst Rejection
	for _, rule := range immutableFields(kind.GroupKind()) {
		if rule.only != nil && !rule.only(old, next) {
			continue
		}
		was, now := valueAt(old, rule.field), valueAt(next, rule.field)
		if was == nil {
			was = rule.byDefault
		}
		if now == nil {
			now = rule.byDefault
		}
		switch compare(was, now, rule.filled) {
		case different:
			isGone := valueAt(old, "spec.ttlSecondsAfterFinished") != nil // a finished Job may have been removed
			return Rejection{rule.field, !isGone}
		case perhapsDifferent:
			worst.Field = cmp.Or(worst.Field, rule.field)
		}
	}
	return worst
}

type difference int

const (
	same difference = iota
	perhapsDifferent
	different
)

// compare says how two values differ. If they are filled, a field that only one of them has may be a default.
func compare(was, now any, filled bool) (d difference) {
	wasFields, wasMap := was.(map[string]any)
	nowFields, nowMap := now.(map[string]any)
	wasItems, wasList := was.([]any)
	nowItems, nowList := now.([]any)
	switch {
	case wasMap && nowMap, !filled && (wasMap || nowMap):
		for _, fields := range []map[string]any{wasFields, nowFields} {
			for name := range fields {
				hasDefaults := filled && name != "labels" && name != "annotations"
				d = max(d, compare(wasFields[name], nowFields[name], hasDefaults))
			}
		}
		return d
	case wasList && nowList && len(wasItems) == len(nowItems):
		for i := range wasItems {
			d = max(d, compare(wasItems[i], nowItems[i], filled))
		}
		return d
	case wasList || nowList: // no list gets items by default
		if len(wasItems) == len(nowItems) {
			return same
		}
		return different
	case was == nil && now == nil, sameScalar(was, now):
		return same
	case filled && (was == nil || now == nil), scan.IsPlaceholder(fmt.Sprint(was, now)):
		return perhapsDifferent
	case fmt.Sprint(was, now) == "<nil>": // one is missing, and the other is empty
		return same
	}
	return different
}

// sameScalar also knows that 1Gi is 1024Mi.
func sameScalar(was, now any) bool {
	a, b := fmt.Sprint(was), fmt.Sprint(now)
	if a == b {
		return true
	}
	wasAmount, errWas := resource.ParseQuantity(a)
	nowAmount, errNow := resource.ParseQuantity(b)
	return errWas == nil && errNow == nil && wasAmount.Cmp(nowAmount) == 0
}

// judgeCustom runs the CEL rules that compare a value with oldSelf.
func (u *Updates) judgeCustom(old, next scan.Object) Rejection {
	kind := next.GroupVersionKind()
	crds := u.definitions[kind.GroupKind()]
	if crds == nil || old.GroupVersionKind() != kind || reflect.DeepEqual(old.Object["spec"], next.Object["spec"]) {
		return Rejection{}
	}
	s, compiled := u.schemas[kind]
	if !compiled {
		if crd, err := kube.As[apiextensionsv1.CustomResourceDefinition](crds[0].Unstructured); err == nil {
			s = compile(crd, kind.Version)
		}
		u.schemas[kind] = s
	}
	if s == nil || s.rules() == nil {
		return Rejection{}
	}
	was, now := old.DeepCopy().Object, next.DeepCopy().Object
	s.decode(was)
	s.decode(now)
	run := func(old any) field.ErrorList {
		errs, _ := s.rules().Validate(context.Background(), nil, nil, now, old, celconfig.RuntimeCELCostBudget)
		return errs
	}
	anyway := run(now) // these do not come from the change
	for _, err := range run(was) {
		if !slices.ContainsFunc(anyway, func(other *field.Error) bool { return other.Error() == err.Error() }) {
			_, gaps := next.Known()
			return Rejection{cmp.Or(pathOf(err), "spec"), !gaps.Overlap(pathOf(err))}
		}
	}
	return Rejection{}
}
