package scan

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	kindSecret    = "Secret"
	kindConfigMap = "ConfigMap"
)

// A catalog holds the objects in Git that other Kustomizations refer to, each
// under the name of what it provides. It remembers its answers, since a later
// build may prove one of them wrong.
type catalog struct {
	objects map[Ref]Object
	answers map[Ref]Object
}

func (c *catalog) add(objects []Object) {
	for _, obj := range objects {
		for _, ref := range Provides(obj.Unstructured) {
			c.objects[ref] = obj
		}
	}
}

func (c *catalog) get(ref Ref) (Object, bool) {
	obj, found := c.objects[ref]
	if _, answered := c.answers[ref]; !answered {
		c.answers[ref] = obj
	}
	return obj, found
}

// settled reports whether all answers since the last call still hold.
func (c *catalog) settled() bool {
	defer clear(c.answers)
	for ref, answer := range c.answers {
		if !reflect.DeepEqual(answer, c.objects[ref]) {
			return false
		}
	}
	return true
}

// Provides returns the Secrets, ConfigMaps and sources that exist once an object has been applied.
func Provides(obj *unstructured.Unstructured) []Ref {
	ref := RefOf(obj)
	switch group := obj.GroupVersionKind().Group; {
	case group == "" && (ref.Kind == kindSecret || ref.Kind == kindConfigMap), group == sourcev1.GroupVersion.Group:
		return []Ref{ref}
	case ref.Kind == "SealedSecret" || ref.Kind == "ExternalSecret":
		target, _, _ := unstructured.NestedString(obj.Object, "spec", "target", "name")
		return []Ref{RefTo(kindSecret, ref.Namespace, cmp.Or(target, ref.Name))}
	case ref.Kind == kindArtifactGenerator:
		return generatedArtifacts(obj)
	}
	return nil
}

// A holding is what is known of a Secret or ConfigMap.
type holding struct {
	found bool
	data  map[string]variable
	doubt string // why it may hold more than data
}

type lookup struct {
	data  map[string]string
	found bool
	err   error
}

func (s *scanner) lookup(ctx context.Context, ref Ref) lookup {
	if s.opts.Lookup == nil {
		return lookup{}
	}
	l, cached := s.lookups[ref]
	if !cached {
		l.data, l.found, l.err = s.opts.Lookup(ctx, ref)
		s.lookups[ref] = l
	}
	return l
}

// holding lays what Git has over what the cluster has, as an apply would.
func (s *scanner) holding(ctx context.Context, ref Ref) holding {
	h := holding{data: map[string]variable{}}
	live := s.lookup(ctx, ref)
	if h.found = live.found && live.err == nil; h.found {
		for name, value := range live.data {
			h.data[name] = variable{value: value, secret: ref.Kind == kindSecret}
		}
	}
	obj, inGit := s.catalog.get(ref)
	switch {
	case inGit && !h.found && obj.GetKind() == ref.Kind && IsFilledLater(obj.Unstructured):
		h.doubt = ref.String() + " is yet to be filled by a controller"
	case inGit && obj.GetKind() == ref.Kind:
		for name, value := range Data(obj.Unstructured) {
			h.data[name] = variable{value: value, secret: ref.Kind == kindSecret, hidden: obj.Encrypted && IsPlaceholder(value)}
		}
	case inGit && !h.found:
		h.doubt = ref.String() + " is yet to be made by its " + obj.GetKind()
	case !inGit && live.err != nil:
		h.doubt = ref.String() + " could not be read: " + live.err.Error()
	}
	h.found = h.found || inGit
	return h
}

// IsFilledLater reports whether an object asks one of the common replicators to copy another's data into it.
func IsFilledLater(obj *unstructured.Unstructured) bool {
	annotations := obj.GetAnnotations()
	return annotations["reflector.v1.k8s.emberstack.com/reflects"] != "" ||
		annotations["replicator.v1.mittwald.de/replicate-from"] != ""
}

// IsPlaceholder reports whether a value in an Encrypted object stands for another.
func IsPlaceholder(value string) bool {
	return strings.Contains(value, "${") || strings.Contains(value, sopsMarker)
}

// require notes in b if ref is certainly nowhere, or if that cannot be told.
func (s *scanner) require(ctx context.Context, b *Build, ref Ref) {
	if _, inGit := s.catalog.get(ref); inGit || IsPlaceholder(ref.Name+ref.Namespace) {
		return
	}
	if h := s.holding(ctx, ref); h.doubt != "" {
		b.doubt(h.doubt)
	} else if !h.found && !slices.Contains(b.Missing, ref) {
		b.Missing = append(b.Missing, ref)
	}
}
