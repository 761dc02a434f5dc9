package lab_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// testFluxBootstrap keeps the lab honest: the real CLI must pass on it, and faults must have their real effect.
func testFluxBootstrap(t *testing.T, l *lab.Lab) {
	c := newCluster(t, l, cluster.Options{})
	host, repo := newRepo(t, l)
	start := time.Now()
	mustRun(t, lab.Env(c, host), l.Tools.Flux, "bootstrap", "github", "--timeout=2m",
		"--hostname="+host.Hostname, "--ssh-hostname="+host.SSHHostname, "--ca-file="+host.CAFile,
		"--owner="+repo.Owner(), "--repository="+repo.Name(), "--path=clusters/lab", "--team=ops")
	t.Logf("flux bootstrap took %s", time.Since(start).Round(time.Millisecond))

	keys, err := repo.Keys(t.Context())
	check(t, err)
	if len(keys) != 1 || !keys[0].ReadOnly || keys[0].Title != "flux-system-main-flux-system-./clusters/lab" {
		t.Fatalf("deploy keys = %+v, want flux's one read-only key", keys)
	}
	if got := repo.TeamPermission("ops"); got != "maintain" {
		t.Errorf("the team was granted %q, want maintain", got)
	}
	if writes := host.Writes(); len(writes) != 4 {
		t.Errorf("writes = %v, want a team grant, a key and two pushes", writes)
	}
	expectCommitArrives(t, c, repo, "first")
	expectSyncByApp(t, c, host, repo)

	check(t, c.Kill("source-controller"))
	eventually(t, "source-controller has restarted", func() error {
		return podIs(t, c, "flux-system", "source-controller", func(s corev1.ContainerStatus) bool {
			return s.Ready && s.RestartCount == 1 && s.LastTerminationState.Terminated.ExitCode == 137
		})
	})
	check(t, repo.Rename(t.Context(), "renamed"))
	expectCommitArrives(t, c, repo, "after-restart-and-rename")

	c.CutStorage(true)
	expectFailure(t, c, requestReconcile(t, c, "kustomize.toolkit.fluxcd.io/v1", "Kustomization"), "failed to download archive")
	c.CutStorage(false)

	c.CutEgress(true)
	expectFailure(t, c, requestFetch(t, c), "host unreachable")
	c.CutEgress(false)

	check(t, repo.DeleteKey(t.Context(), keys[0].ID))
	expectFailure(t, c, requestFetch(t, c), "unable to authenticate")
}

func expectCommitArrives(t *testing.T, c *cluster.Cluster, repo *githost.Repo, name string) {
	t.Helper()
	manifest := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: default}\n", name)
	_, err := repo.Commit(t.Context(), "main", githost.Change{Files: map[string]string{"clusters/lab/" + name + ".yaml": manifest}})
	check(t, err)
	requestFetch(t, c)
	eventually(t, "the ConfigMap "+name+" arrives", func() error {
		_, err := c.Clientset.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{})
		return err
	})
}

func expectFailure(t *testing.T, c *cluster.Cluster, object *unstructured.Unstructured, cause string) {
	t.Helper()
	eventually(t, "the "+object.GetKind()+" fails with "+cause, func() error {
		check(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
		if status := fmt.Sprint(object.Object["status"]); !strings.Contains(status, cause) {
			return fmt.Errorf("status is %s", status)
		}
		return nil
	})
}

func requestFetch(t *testing.T, c *cluster.Cluster) *unstructured.Unstructured {
	t.Helper()
	return requestReconcile(t, c, "source.toolkit.fluxcd.io/v1", "GitRepository")
}

// requestReconcile asks for a reconciliation of the root object of a kind, and returns that object.
func requestReconcile(t *testing.T, c *cluster.Cluster, apiVersion, kind string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetNamespace("flux-system")
	object.SetName("flux-system")
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, time.Now().Format(time.RFC3339Nano))
	check(t, c.Client.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, patch)))
	return object
}
