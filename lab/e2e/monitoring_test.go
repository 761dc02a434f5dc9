package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/githost"
)

func (w *world) deploy(name string) {
	w.Helper()
	w.apply(string(must(os.ReadFile(checkout + "/deploy/" + name))(w)))
}

// runCronJob runs the command of the CronJob as its ServiceAccount, and returns the metrics that it sent.
// A process stands in for the pod, and a server that keeps the request stands in for the Pushgateway.
func (w *world) runCronJob(env ...string) (*result, string) {
	w.Helper()
	var job batchv1.CronJob
	w.check(w.cluster.Client.Get(w.Context(), client.ObjectKey{Namespace: fluxNS, Name: "fluxstrap-verify"}, &job))
	pod := job.Spec.JobTemplate.Spec.Template.Spec

	sent := make(chan string, 1)
	gateway := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil && r.Method == http.MethodPut {
			sent <- string(body)
		}
	}))
	defer gateway.Close()

	curl := must(shared.Tools.Cache.Conda(w.Context(), "curl", "8.23.0"))(w)
	podEnv := []string{"GITHUB_TOKEN=", "PATH=" + filepath.Dir(binary) + ":" + curl, "HOME=/nonexistent", "TMPDIR=/nonexistent"}
	for _, variable := range pod.Containers[0].Env {
		podEnv = append(podEnv, variable.Name+"="+variable.Value)
	}
	// The file is named after the user, and KUBECONFIG would read the colons as separators.
	account := must(w.cluster.UserKubeconfig("system:serviceaccount:" + fluxNS + ":" + pod.ServiceAccountName))(w)
	kubeconfig := w.write("kubeconfig", string(must(os.ReadFile(account))(w)))
	inPod := w.with(slices.Concat(podEnv, []string{"KUBECONFIG=" + kubeconfig, "PUSHGATEWAY_URL=" + gateway.URL}, env)...)
	command := pod.Containers[0].Command
	r := inPod.exec(inPod.command(must(exec.LookPath(command[0]))(w), command[1:]...), nil)
	r.want(len(sent) == 1, "one PUT to the Pushgateway")
	return r, <-sent
}

func TestTheScheduledSmokeTest(t *testing.T) {
	w := newWorld(t)
	expires := time.Now().Add(72 * time.Hour).Truncate(time.Second)
	token := w.host.NewToken(githost.Grant{Kind: githost.FineGrained, Contents: githost.Read, Expires: expires})
	w.with("FLUXSTRAP_CLUSTER_TOKEN=" + token).installed()
	w.deploy("smoke-test.yaml")
	const passed, failed = `fluxstrap_verify_success{target="lab"} 1`, `fluxstrap_verify_success{target="lab"} 0`
	has := func(r *result, metrics string, lines ...string) {
		r.Helper()
		r.want(containsAll(metrics, lines), "%q in:\n%s", lines, metrics)
	}

	w.try("the passive probe needs only the first Role", func(w *world) {
		r, metrics := w.runCronJob()
		has(r.ok(), metrics, passed, `probe="passive",stage="fetch"}`, `stage="apply"}`, "fluxstrap_verify_timestamp_seconds{")
		r.want(!strings.Contains(metrics, "expiry"), "no expiry without the permission to read the token")
	})
	w.try("with token-expiry.yaml, it reports when the cluster's token expires", func(w *world) {
		w.deploy("token-expiry.yaml")
		r, metrics := w.runCronJob()
		has(r.ok(), metrics, passed, fmt.Sprintf(`credential="cluster"} %g`, float64(expires.Unix())))
	})
	w.try("the branch probe needs branch-probe.yaml and a token", func(w *world) {
		branch := []string{"FLUXSTRAP_PROBE=branch", "GITHUB_TOKEN=" + w.host.Token}
		r, metrics := w.runCronJob(branch...)
		has(r.exits(3), metrics, failed, `check="cluster.rights"} 1`)
		w.deploy("branch-probe.yaml")
		head := w.head()
		r, metrics = w.runCronJob(branch...)
		has(r.ok(), metrics, passed, `stage="push"}`, `stage="fetch"}`, `stage="prune"}`, `stage="fetch-root"}`)
		w.expect(w.head() == head, "no commit on the user's branch")
		w.tidy()
	})
	w.step("a failure is sent too, and the log has its cause", func(w *world) {
		w.stop("source-controller")
		r, metrics := w.runCronJob()
		has(r.exits(4).says("scaled to zero"), metrics, failed, `check="controller.running"} 1`)
	})
}
