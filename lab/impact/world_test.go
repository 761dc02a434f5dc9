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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/charts"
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

func startWorld(t *testing.T, trees []*tree, files map[string]string) *world {
	t.Helper()
	l, err := lab.Start(t.Context(), os.Stderr)
	check(t, err)
	t.Cleanup(l.Close)
	w := &world{t: t, trees: trees}
	w.cluster, err = l.NewCluster(t.Context(), labcluster.Options{HelmController: true, Operator: true})
	check(t, err)
	w.client = connect(t, w.cluster.Kubeconfig)

	components := "--components=source-controller,kustomize-controller,helm-controller"
	export, err := exec.CommandContext(t.Context(), l.Tools.Flux, "install", "--export", components).Output()
	check(t, err)
	// More workers give more races, and a finalizer that waits does not delay the other trees.
	// The flag replaces one that the lab does not use.
	w.apply(strings.ReplaceAll(string(export), "--enable-leader-election", "--concurrent=16"))

	w.startOperator(l)

	host, err := l.NewHost()
	check(t, err)
	w.repo, err = host.CreateRepo(t.Context(), githost.RepoOptions{Name: "fleet", Public: true})
	check(t, err)
	w.commit(files)
	authority, err := os.ReadFile(host.CAFile)
	check(t, err)
	w.apply(fmt.Sprintf(secretManifest, authority))
	return w
}

// startOperator applies the chart of the Flux Operator, for its ResourceSets.
func (w *world) startOperator(l *lab.Lab) {
	operator, err := l.Tools.Operator(w.t.Context())
	check(w.t, err)
	chart, err := charts.Operator(operator)
	check(w.t, err)
	rendered := strings.NewReplacer(
		`"{{ .Release.Namespace }}"`, "flux-system", `metadata: {name: flux-operator}}`, `metadata: {name: flux-operator, namespace: flux-system}}`,
	)
	for name, content := range chart.Files {
		if strings.HasPrefix(name, "definitions/") || name == "templates/rbac.yaml" {
			w.apply(rendered.Replace(content))
		}
	}
	w.apply(operatorManifest)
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
	operatorManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: flux-operator, namespace: flux-system}
spec:
  selector: {matchLabels: {app: flux-operator}}
  template:
    metadata: {labels: {app: flux-operator}}
    spec: {serviceAccountName: flux-operator, containers: [{name: manager, image: flux-operator}]}`

	secretManifest = `apiVersion: v1
kind: Secret
metadata: {name: git, namespace: flux-system}
stringData: {ca.crt: %q}`

	sourceManifest = `apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: %[1]s, namespace: flux-system}
spec: {interval: 1h, url: %[2]q, ref: {branch: main}, secretRef: {name: git}, sparseCheckout: [%[1]s]}`
)

func (w *world) addSources() {
	for group := range slices.Chunk(w.trees, treesPerSource) {
		w.apply(fmt.Sprintf(sourceManifest, group[0].source, w.repo.HTTPSURL()))
	}
}

func (w *world) apply(manifests string) { check(w.t, w.cluster.Apply(w.t.Context(), manifests)) }

func filesOf(trees []*tree) map[string]string {
	files := map[string]string{}
	for _, tree := range trees {
		maps.Copy(files, tree.files())
	}
	return files
}

// commit replaces the files of all trees. Flux does not fetch them until it is asked.
func (w *world) commit(files map[string]string) {
	change := githost.Change{Files: files}
	for _, tree := range w.trees {
		change.Delete = append(change.Delete, tree.repositoryPath())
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
		cluster.Resource("", "persistentvolumeclaims"),
		cluster.Resource("apps", "statefulsets"),
		cluster.Resource("rbac.authorization.k8s.io", "clusterroles"),
		cluster.CRDs("").Resource,
		cluster.FluxResource(kindKustomization),
		cluster.FluxResource(kindRelease),
		resourceSets(),
	}
	for _, crd := range list[metav1.PartialObjectMetadata](w, cluster.CRDs("").Resource) {
		if group, isWidget := strings.CutPrefix(crd.Name, "widgets."); isWidget {
			resources = append(resources, cluster.Resource(group, "widgets"))
		}
	}
	byTree := map[string][]*unstructured.Unstructured{}
	for _, resource := range resources {
		for _, object := range list[unstructured.Unstructured](w, resource) {
			if object.GetName() != "kube-root-ca.crt" {
				byTree[treeOf(object)] = append(byTree[treeOf(object)], object)
			}
		}
	}
	return byTree
}

func resourceSets() schema.GroupVersionResource {
	return cluster.Resource("fluxcd.controlplane.io", "resourcesets")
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
