package impact

import (
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// An entry is one line of an inventory.
type entry struct {
	id      object.ObjMetadata
	version string
}

// contents is what a Kustomization applies with one spec. It is empty if the spec applies nothing.
type contents struct {
	manifests []scan.Object
	byName    map[object.ObjMetadata][]scan.Object // by nameKey
	// partial is true if the real build may yield more objects than these.
	partial bool
	// incomplete is also true if something else about the build is not known, such as whether it can be decrypted.
	incomplete bool
	// hashesUnknown says that the names of generated Secrets end in a hash of their ciphertext, unlike the real ones.
	hashesUnknown bool
}

// newContents keeps an object with a hidden name only if asked to. Such a name can match that of another commit,
// but never that of a live object.
func newContents(objects []scan.Object, withHiddenNames bool) contents {
	c := contents{byName: map[object.ObjMetadata][]scan.Object{}}
	for _, o := range objects {
		hidden := !isPart(o) && strings.Contains(o.GetNamespace()+o.GetName(), "${")
		c.partial = c.partial || hidden
		if !hidden || withHiddenNames {
			key := nameKey(o.Ref().ID())
			c.byName[key] = append(c.byName[key], o)
			c.manifests = append(c.manifests, o)
		}
	}
	return c
}

// find returns the manifest of an object, or nil. A missing namespace matches any, because kustomize gives a
// namespace to cluster-scoped objects of kinds that it does not know, and the API server drops it.
func (c contents) find(id object.ObjMetadata) *unstructured.Unstructured {
	for _, manifest := range c.byName[nameKey(id)] {
		if id.Namespace == "" || manifest.GetNamespace() == "" || manifest.GetNamespace() == id.Namespace {
			return manifest.Unstructured
		}
	}
	if c.hashesUnknown && id.GroupKind == secretKind && scan.WithoutHash(id) != id {
		for _, manifest := range c.manifests {
			if scan.WithoutHash(manifest.Ref().ID()) == scan.WithoutHash(id) {
				return manifest.Unstructured
			}
		}
	}
	return nil
}

// update returns the manifest that is applied to a live object, or nil if the object is left as it is.
func (c contents) update(live *unstructured.Unstructured) *unstructured.Unstructured {
	manifest := c.find(object.UnstructuredToObjMetadata(live))
	if manifest == nil || !isUpdated(live, manifest) {
		return nil
	}
	return manifest
}

// nameKey leaves out the namespace, and spells the name as Flux reads it from an inventory, where "__" is a colon.
func nameKey(id object.ObjMetadata) object.ObjMetadata {
	return object.ObjMetadata{GroupKind: id.GroupKind, Name: strings.ReplaceAll(id.Name, "__", ":")}
}
