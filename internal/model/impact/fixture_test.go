package impact

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fluxcd/cli-utils/pkg/object"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautil "github.com/fluxcd/pkg/ssa/utils"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// files is a commit. Each key is a folder, and its value is the folder's one YAML file. It may also be a file.
type files map[string]string

func (f files) Submodules() []string { return nil }

func (f files) Paths() []string {
	var paths []string
	for folder := range f {
		if path.Ext(folder) == "" {
			folder += "/all.yaml"
		}
		paths = append(paths, folder)
	}
	return paths
}

func (f files) Open(name string) (io.ReadCloser, error) {
	content, err := f.Read(name)
	return io.NopCloser(bytes.NewReader(content)), err
}

func (f files) Read(name string) ([]byte, error) {
	return []byte(f[strings.TrimSuffix(name, "/all.yaml")]), nil
}

// manifest writes an object. Its name may start with "namespace/"; the default namespace is "flux".
// A field that starts with "labels", "annotations" or "managedFields" belongs to the metadata.
func manifest(apiVersion, kind, name string, fields ...string) string {
	namespace := "flux"
	if strings.Contains(name, "/") {
		namespace, name, _ = strings.Cut(name, "/")
	}
	metadata := fmt.Sprintf("name: %q, namespace: %q", name, namespace)
	var spec []string
	for _, field := range fields {
		key, _, _ := strings.Cut(field, ":")
		if slices.Contains([]string{"labels", "annotations", "managedFields", "ownerReferences"}, key) {
			metadata += ", " + field
		} else {
			spec = append(spec, field)
		}
	}
	const layout = "---\napiVersion: %s\nkind: %s\nmetadata: {%s}\nspec: {%s}\n"
	return fmt.Sprintf(layout, apiVersion, kind, metadata, strings.Join(spec, ", "))
}

func cm(name string, fields ...string) string { return manifest("v1", "ConfigMap", name, fields...) }

func namespace(name string) string { return manifest("v1", "Namespace", "/"+name) }

// ks writes a Kustomization. By default it prunes, and reads the folder with its name from the root's source.
func ks(name string, fields ...string) string {
	folder := name[strings.Index(name, "/")+1:]
	const source = "sourceRef: {kind: GitRepository, name: git, namespace: flux}"
	defaults := []string{"prune: true", "path: " + folder, source}
	for _, field := range defaults {
		key, _, _ := strings.Cut(field, " ")
		if !slices.ContainsFunc(fields, func(given string) bool { return strings.HasPrefix(given, key) }) {
			fields = append(fields, field)
		}
	}
	return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, fields...)
}

// inventory writes the status of the object before it.
func inventory(ids ...string) string {
	var entries []string
	for _, id := range ids {
		entries = append(entries, fmt.Sprintf("{id: %q, v: v1}", id))
	}
	return "status: {inventory: {entries: [" + strings.Join(entries, ", ") + "]}}\n"
}

func ownedBy(name string) string {
	return fmt.Sprintf("labels: {%s: %s, %s: flux}", ownerNameKey, name, ownerNamespaceKey)
}

func setBy(manager, field string) string {
	return fmt.Sprintf(`managedFields: [{manager: %s, fieldsV1: {"f:%s": {}}}]`, manager, field)
}

// fakeCluster is a cluster in which every read of the name or namespace "forbidden" fails.
type fakeCluster struct {
	objects map[object.ObjMetadata]*unstructured.Unstructured
	reads   atomic.Int32
}

func (c *fakeCluster) Object(
	_ context.Context, kind schema.GroupVersionKind, namespace, name string,
) (*unstructured.Unstructured, error) {
	c.reads.Add(1)
	if name == "forbidden" && kind.Kind != "Namespace" {
		return nil, fs.ErrPermission
	}
	return c.objects[object.ObjMetadata{GroupKind: kind.GroupKind(), Namespace: namespace, Name: name}], nil
}

func (c *fakeCluster) InNamespace(_ context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	found := c.list(func(id object.ObjMetadata) bool { return id.Namespace == namespace })
	if namespace == "forbidden" {
		return found, fs.ErrPermission
	}
	return found, nil
}

func (c *fakeCluster) OfKind(_ context.Context, crd *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	return c.list(func(id object.ObjMetadata) bool { return id.GroupKind == definedKind(crd) }), nil
}

func (c *fakeCluster) list(matches func(object.ObjMetadata) bool) []*unstructured.Unstructured {
	c.reads.Add(1)
	var found []*unstructured.Unstructured
	for id, obj := range c.objects {
		if matches(id) {
			metadata := obj.DeepCopy()
			delete(metadata.Object, "spec")
			delete(metadata.Object, "status")
			found = append(found, metadata)
		}
	}
	return found
}

// apply stores what Flux would have applied, and gives each Kustomization its inventory.
func (c *fakeCluster) apply(t *testing.T, builds []scan.Build) {
	t.Helper()
	for _, build := range builds {
		check(t, build.Err)
		owner := build.Kustomization
		var entries []any
		for _, obj := range build.Objects {
			if obj.GetKind() == "ClusterWidget" {
				obj.SetNamespace("")
			}
			labels := map[string]string{ownerNameKey: owner.Name, ownerNamespaceKey: owner.Namespace}
			maps.Copy(labels, obj.GetLabels())
			obj.SetLabels(labels)
			id := object.UnstructuredToObjMetadata(obj.Unstructured)
			c.objects[id] = obj.Unstructured
			entries = append(entries, map[string]any{"id": id.String(), "v": obj.GroupVersionKind().Version})
		}
		stored := c.objects[kustomizationID(owner.Namespace, owner.Name)]
		check(t, unstructured.SetNestedSlice(stored.Object, entries, "status", "inventory", "entries"))
	}
}

// edit creates objects, or replaces top-level fields of those that exist.
func (c *fakeCluster) edit(t *testing.T, manifests string) {
	t.Helper()
	objects, err := ssautil.ReadObjects(strings.NewReader(manifests))
	check(t, err)
	for _, obj := range objects {
		id := object.UnstructuredToObjMetadata(obj)
		c.objects[id] = cmp.Or(c.objects[id], obj)
		maps.Copy(c.objects[id].Object, obj.Object)
	}
}

func (c *fakeCluster) kustomizations(t *testing.T) []*kustomizev1.Kustomization {
	t.Helper()
	var all []*kustomizev1.Kustomization
	for _, id := range slices.SortedFunc(maps.Keys(c.objects), compareIDs) {
		if id.GroupKind == kustomizationKind {
			typed := &kustomizev1.Kustomization{}
			check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(c.objects[id].Object, typed))
			all = append(all, typed)
		}
	}
	return all
}

// A scenario is one commit. The root Kustomization is flux/root, and reads the folder "root".
type scenario struct {
	name, flux string
	before     files
	// live contains objects that someone created or changed after Flux applied the files in before.
	live string
	// change replaces folders of before. An empty value removes the folder.
	change files
	// want lists the deletions in order, as "via>name", with "?" if it is not certain and "!" if a read failed.
	want string
}

func (s scenario) predict(t *testing.T) ([]Deletion, *fakeCluster) {
	t.Helper()
	cluster := &fakeCluster{objects: map[object.ObjMetadata]*unstructured.Unstructured{}}
	cluster.edit(t, ks("root"))
	options := scan.Options{
		Root:   cluster.kustomizations(t)[0],
		Source: &sourcev1.GitRepository{ObjectMeta: metav1.ObjectMeta{Namespace: "flux", Name: "git"}},
		Lookup: func(context.Context, scan.Ref) (map[string]string, bool, error) { return nil, false, nil },
	}
	before, err := scan.Run(t.Context(), s.before, options)
	check(t, err)
	cluster.apply(t, before.Builds())
	cluster.edit(t, s.live)

	commit := maps.Clone(s.before)
	maps.Copy(commit, s.change)
	maps.DeleteFunc(commit, func(_, content string) bool { return content == "" })
	options.Live = cluster.kustomizations(t)
	after, err := scan.Run(t.Context(), commit, options)
	check(t, err)
	return Predict(t.Context(), Before{Cluster: cluster, Flux: s.flux, Kustomizations: options.Live}, State{Result: after}).Deletions, cluster
}

func run(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			deletions, _ := s.predict(t)
			var words []string
			for _, d := range deletions {
				words = append(words, describe(d))
			}
			if got := strings.Join(words, " "); got != s.want {
				t.Errorf("\n got %q\nwant %q", got, s.want)
			}
		})
	}
}

func describe(d Deletion) string {
	var text string
	for _, id := range d.Via {
		text += id.Name + ">"
	}
	text += d.ID.Name
	if !d.Certain {
		text += "?"
	}
	if d.Unread != nil {
		text += "!"
	}
	return text
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
