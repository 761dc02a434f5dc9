package impact_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/lab"
	labcluster "github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// A world is one cluster with Flux, and one repository that contains all trees.
type world struct {
	t       *testing.T
	trees   []*tree
	cluster *labcluster.Cluster
	client  *cluster.Client
	repo    *githost.Repo
	head    string
}

func startWorld(t *testing.T, trees []*tree) *world {
	t.Helper()
	l, err := lab.Start(t.Context(), os.Stderr)
	check(t, err)
	t.Cleanup(l.Close)
	w := &world{t: t, trees: trees}
	w.cluster, err = l.NewCluster(t.Context(), labcluster.Options{})
	check(t, err)
	w.client = connect(t, w.cluster.Kubeconfig)

	components := "--components=source-controller,kustomize-controller"
	export, err := exec.CommandContext(t.Context(), l.Tools.Flux, "install", "--export", components).Output()
	check(t, err)
	// More workers give more races, and a finalizer that waits does not delay the other trees.
	// The flag replaces one that the lab does not use.
	w.apply(strings.ReplaceAll(string(export), "--enable-leader-election", "--concurrent=16"))

	host, err := l.NewHost()
	check(t, err)
	w.repo, err = host.CreateRepo(t.Context(), githost.RepoOptions{Name: "fleet", Public: true})
	check(t, err)
	w.commit()
	w.addSources(host)
	return w
}

func connect(t *testing.T, kubeconfig string) *cluster.Client {
	t.Helper()
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig = &kubeconfig
	c, err := cluster.Connect(cluster.Access{Flags: flags, QPS: -1})
	check(t, err)
	return c
}

const (
	secretManifest = `apiVersion: v1
kind: Secret
metadata: {name: git, namespace: flux-system}
stringData: {ca.crt: %q}`

	sourceManifest = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: %[1]s, namespace: flux-system}
spec: {interval: 1h, url: %[2]q, ref: {branch: main}, secretRef: {name: git}, sparseCheckout: [%[1]s]}`
)

func (w *world) addSources(host *githost.Host) {
	authority, err := os.ReadFile(host.CAFile)
	check(w.t, err)
	w.apply(fmt.Sprintf(secretManifest, authority))
	for group := range slices.Chunk(w.trees, treesPerSource) {
		w.apply(fmt.Sprintf(sourceManifest, group[0].source, w.repo.HTTPSURL()))
	}
}

func (w *world) apply(manifests string) { check(w.t, w.cluster.Apply(w.t.Context(), manifests)) }

// commit replaces the repository's content with the files of all trees. Flux does not fetch it until it is asked.
func (w *world) commit() {
	change := githost.Change{Files: map[string]string{}}
	for _, tree := range w.trees {
		change.Delete = append(change.Delete, tree.repositoryPath())
		maps.Copy(change.Files, tree.files())
	}
	var err error
	w.head, err = w.repo.Commit(w.t.Context(), "main", change)
	check(w.t, err)
}

// patch changes an object as a field manager. It does nothing if the object is gone.
func (w *world) patch(object client.Object, manager, patch string) {
	raw := client.RawPatch(types.MergePatchType, []byte(patch))
	check(w.t, client.IgnoreNotFound(w.client.Patch(w.t.Context(), object, raw, client.FieldOwner(manager))))
}

// requestReconcile returns the value that the object's status shows once the request has been handled.
func (w *world) requestReconcile(object client.Object) string {
	token := rand.Text()
	const request = `{"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": %q}}}`
	w.patch(object, "lab", fmt.Sprintf(request, token))
	return token
}

func list[T any](w *world, resource schema.GroupVersionResource) []*T {
	items, err := cluster.List[T](w.t.Context(), w.client, cluster.Selection{Resource: resource})
	check(w.t, err)
	return items
}

func (w *world) sources() []*sourcev1.GitRepository {
	return list[sourcev1.GitRepository](w, cluster.FluxResource(sourcev1.GitRepositoryKind))
}

// objects returns every object that belongs to a tree, by the tree's name.
func (w *world) objects() map[string][]*unstructured.Unstructured {
	resources := []schema.GroupVersionResource{
		cluster.Resource("", "namespaces"),
		cluster.Resource("", "configmaps"),
		cluster.Resource("", "serviceaccounts"),
		cluster.Resource("rbac.authorization.k8s.io", "clusterroles"),
		cluster.CRDs("").Resource,
		cluster.FluxResource(kindKustomization),
	}
	for _, tree := range w.trees {
		resources = append(resources, cluster.Resource(tree.group(), "widgets"))
	}
	byTree := map[string][]*unstructured.Unstructured{}
	for _, resource := range resources {
		for _, object := range list[unstructured.Unstructured](w, resource) {
			byTree[treeOf(object)] = append(byTree[treeOf(object)], object)
		}
	}
	return byTree
}

// reader gives impact the same client methods that fluxstrap gives it.
type reader struct{ *cluster.Client }

func (r reader) Object(
	ctx context.Context, kind schema.GroupVersionKind, namespace, name string,
) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return r.Live(ctx, object)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
