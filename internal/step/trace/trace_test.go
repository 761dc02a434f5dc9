package trace

import (
	"fmt"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
)

// clusterOf reads manifests. "ours" in them stands for the labels of Kustomization a/root.
func clusterOf(t *testing.T, manifests ...string) Cluster {
	t.Helper()
	text := strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "ours",
		"labels: {kustomize.toolkit.fluxcd.io/namespace: a, kustomize.toolkit.fluxcd.io/name: root}")
	objects, err := ssautils.ReadObjects(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return Cluster{
		Kustomizations: kube.AllAs[kustomizev1.Kustomization](objects, "Kustomization"),
		StatefulSets:   kube.AllAs[appsv1.StatefulSet](objects, "StatefulSet"),
		Jobs:           kube.AllAs[batchv1.Job](objects, "Job"),
		Pods:           kube.AllAs[corev1.Pod](objects, "Pod"),
		Events:         kube.AllAs[corev1.Event](objects, "Event"),
		Log:            func(*corev1.Pod, corev1.ContainerStatus) []string { return nil },
	}
}

func manifest(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: a, %s}\n%s", apiVersion, kind, metadata, rest)
}

func ownedBy(apiVersion, kind string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: db, uid: u, controller: true}]", apiVersion, kind)
}

func TestWhoIsBlamed(t *testing.T) {
	root := func(message string) string {
		return manifest("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "name: root, ours", fmt.Sprintf(
			"status: {inventory: {entries: [{id: a_db_acme.test_Database}, {id: a_db_batch_CronJob}]}, "+
				"conditions: [{type: Ready, status: '%s', message: '%s'}]}", map[bool]string{true: "True", false: "False"}[message == ""], message))
	}
	set := func(metadata string) string { return manifest("apps/v1", "StatefulSet", "name: db, "+metadata, "") }
	pod := func(phase, container string) string {
		return manifest("v1", "Pod", "name: db-0, "+ownedBy("apps/v1", "StatefulSet"),
			"spec: {nodeName: node}\nstatus: {phase: "+phase+", containerStatuses: [{name: c, "+container+"}]}")
	}
	const exited = "lastState: {terminated: {exitCode: 1}}"
	crashing := pod("Running", "state: {waiting: {reason: CrashLoopBackOff}}, "+exited)
	job := func(name, day, status string) string {
		return manifest("batch/v1", "Job", "name: "+name+", creationTimestamp: '2026-01-"+day+"T00:00:00Z', "+ownedBy("batch/v1", "CronJob"), status)
	}
	noVolume := manifest("v1", "Event", "name: e", "type: Warning\nreason: FailedMount\nmessage: secret \"a\" not found")
	const failed = "status: {conditions: [{type: Failed, status: 'True'}]}"
	for name, row := range map[string]struct {
		manifests []string
		want      string
	}{
		"a crash below a ready owner":      {[]string{root(""), set("ours"), crashing}, "a/db"},
		"an owner that waits for it":       {[]string{root("health check failed"), set("ours"), crashing}, "a/db"},
		"an owner with a fault of its own": {[]string{root("kustomize build failed"), set("ours"), crashing}, "a/root a/db"},
		"an owner that also waits for another object": {
			[]string{root("timeout waiting for: [StatefulSet/a/db status: x, Service/a/lb status: x]"), set("ours"), crashing}, "a/root a/db",
		},
		"an owner that waits for the workload's custom resource": {
			[]string{root("timeout waiting for: [Database/a/db status: x]"), set(ownedBy("acme.test/v1", "Database")), crashing}, "a/db",
		},
		"a health check with nothing below":  {[]string{root("health check failed"), set("ours")}, "a/root"},
		"a workload of an operator":          {[]string{root(""), set(ownedBy("acme.test/v1", "Database")), crashing}, "a/db"},
		"a workload that is not Flux's":      {[]string{root(""), set("uid: other"), crashing}, ""},
		"a pod that is starting":             {[]string{root(""), set("ours"), pod("Pending", "state: {waiting: {reason: ContainerCreating}}")}, ""},
		"a pod that lacks a volume":          {[]string{root(""), set("ours"), noVolume, pod("Pending", "state: {waiting: {}}")}, "a/db"},
		"a pod whose volume came late":       {[]string{root(""), set("ours"), noVolume, pod("Pending", "state: {running: {}}")}, ""},
		"a pod that has recovered":           {[]string{root(""), set("ours"), pod("Running", "ready: true, "+exited)}, ""},
		"a pod that was evicted":             {[]string{root(""), set("ours"), pod("Failed", "state: {terminated: {exitCode: 137}}")}, ""},
		"a CronJob whose last run failed":    {[]string{root(""), job("first", "01", ""), job("second", "02", failed)}, "a/second"},
		"a CronJob whose earlier run failed": {[]string{root(""), job("first", "01", failed), job("second", "02", "")}, ""},
	} {
		var blamed []string
		for _, n := range All(Trees(clusterOf(t, row.manifests...))) {
			if n.Cause != nil || n.Problem == Fails && !n.Explained {
				blamed = append(blamed, n.Name)
			}
		}
		if got := strings.Join(blamed, " "); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}
