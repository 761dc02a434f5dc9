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

	check(t, c.Kill("source-controller"))
	eventually(t, "source-controller has restarted", func() error {
		return podIs(t, c, "flux-system", "source-controller", func(s corev1.ContainerStatus) bool {
			return s.Ready && s.RestartCount == 1 && s.LastTerminationState.Terminated.ExitCode == 137
		})
	})
	expectCommitArrives(t, c, repo, "after-restart")

	c.CutEgress(true)
	expectFetchFails(t, c, "host unreachable")
	c.CutEgress(false)

	check(t, repo.DeleteKey(t.Context(), keys[0].ID))
	expectFetchFails(t, c, "unable to authenticate")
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

func expectFetchFails(t *testing.T, c *cluster.Cluster, cause string) {
	t.Helper()
	source := requestFetch(t, c)
	eventually(t, "the fetch fails with "+cause, func() error {
		check(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(source), source))
		if status := fmt.Sprint(source.Object["status"]); !strings.Contains(status, cause) {
			return fmt.Errorf("status is %s", status)
		}
		return nil
	})
}

func requestFetch(t *testing.T, c *cluster.Cluster) *unstructured.Unstructured {
	t.Helper()
	source := &unstructured.Unstructured{}
	source.SetAPIVersion("source.toolkit.fluxcd.io/v1")
	source.SetKind("GitRepository")
	source.SetNamespace("flux-system")
	source.SetName("flux-system")
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, time.Now().Format(time.RFC3339Nano))
	check(t, c.Client.Patch(t.Context(), source, client.RawPatch(types.MergePatchType, patch)))
	return source
}
