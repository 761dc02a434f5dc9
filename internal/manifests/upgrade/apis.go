// Package upgrade converts Flux's objects, and the files that describe them, to the APIs of a newer release.
//
// The versions and schemas come from the CRDs of that release, so a new release needs no change here.
// Only the meaning of a removed field cannot be read from a CRD. That is in fields.go.
package upgrade

import (
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// APIs are the CRDs of one release of Flux.
type APIs map[schema.GroupKind]*apiextensionsv1.CustomResourceDefinition

// APIsOf picks Flux's CRDs from a list.
func APIsOf(crds []*apiextensionsv1.CustomResourceDefinition) APIs {
	apis := APIs{}
	for _, crd := range crds {
		if strings.HasSuffix(crd.Spec.Group, ".fluxcd.io") {
			apis[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = crd
		}
	}
	return apis
}

// Serves reports whether the release accepts objects of a kind at that version.
func (a APIs) Serves(kind schema.GroupVersionKind) bool {
	crd := a[kind.GroupKind()]
	return crd != nil && apihelpers.HasServedCRDVersion(crd, kind.Version)
}

// Removed reports whether the release has the kind, but not at that version.
func (a APIs) Removed(kind schema.GroupVersionKind) bool {
	return a[kind.GroupKind()] != nil && !a.Serves(kind)
}

// CanRead reports whether the release serves every API version of its kinds that a file mentions, and stores every
// field. An object that was applied at a newer version rejects a removed field, also at a version that has it.
func (a APIs) CanRead(content []byte) bool {
	f, err := (&File{target: a}).with(content)
	isRemoved := func(m Mention) bool { return a.Removed(m.GroupVersionKind) }
	return err == nil && !slices.ContainsFunc(f.Mentions(), isRemoved) && f.removedFieldsInUse() == nil
}

// Stored returns the kind at the version that the release stores. The version is empty for a kind that it lacks.
func (a APIs) Stored(kind schema.GroupKind) schema.GroupVersionKind {
	if a[kind] == nil {
		return kind.WithVersion("")
	}
	return kind.WithVersion(StorageVersion(a[kind]))
}

// StorageVersion returns the version at which the API server stores the objects of a CRD.
func StorageVersion(crd *apiextensionsv1.CustomResourceDefinition) string {
	stored, _ := apihelpers.GetCRDStorageVersion(crd) // the API server accepts no CRD without one
	return stored
}

// Newer reports whether API version a comes after b, as v1 comes after v1beta2.
func Newer(a, b string) bool { return version.CompareKubeAwareVersionStrings(a, b) > 0 }

// Successor returns the newest version, up to the stored one, that this release and all the others serve.
// It returns an empty string if no such version is newer than the given one.
func (a APIs) Successor(kind schema.GroupVersionKind, others ...APIs) string {
	crd, best := a[kind.GroupKind()], ""
	if crd == nil {
		return ""
	}
	for _, v := range crd.Spec.Versions {
		lacks := func(other APIs) bool { return other.Removed(kind.GroupKind().WithVersion(v.Name)) }
		usable := v.Served && !Newer(v.Name, StorageVersion(crd)) && !slices.ContainsFunc(others, lacks)
		if usable && Newer(v.Name, kind.Version) && (best == "" || Newer(v.Name, best)) {
			best = v.Name
		}
	}
	return best
}
