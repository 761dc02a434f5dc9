package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

// A fault is something broken in one file, and what doctor must say about it.
type fault struct {
	// manifests have $ for the fault's name, which is also that of its namespace.
	manifests string
	// script is how the stand-in kubelet shows it. Every other fault comes from real controllers.
	script *cluster.Script
	says   string
}

func pods(kind, container, more string) string {
	spec := "selector: {matchLabels: {app: $}}, "
	if kind == "Job" {
		spec, more = "", more+"restartPolicy: Never, "
	}
	return manifest(ref{map[bool]string{true: "batch/v1", false: "apps/v1"}[kind == "Job"], kind, "$", "$"},
		"spec: {"+spec+"template: {metadata: {labels: {app: $}}, spec: {"+more+"containers: [{"+container+"name: main, image: 'app:1.0'}]}}}")
}

func inNamespace(apiVersion, kind, body string) string {
	return manifest(ref{apiVersion, kind, "$", "$"}, body)
}

func releaseOf(chart, more string) string {
	return inNamespace(helmRelease().apiVersion, "HelmRelease", "spec: {interval: 1h, "+more+
		"chart: {spec: {chart: ./charts/"+chart+", sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}}")
}

func faults() map[string]fault {
	plain := pods("Deployment", "", "")
	withLogin := inNamespace("v1", "Secret", "stringData: {password: kq7Zr2pXw9}") +
		pods("Deployment", "envFrom: [{secretRef: {name: $}}], ", "")
	claim := inNamespace("v1", "PersistentVolumeClaim",
		"spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
	const mountsClaim = "volumes: [{name: data, persistentVolumeClaim: {claimName: $}}], "
	quota := inNamespace("v1", "ResourceQuota", "spec: {hard: {pods: 0}}")
	kustomizationOf := func(spec string) string {
		return inNamespace(kustomization("").apiVersion, "Kustomization", "spec: {interval: 1h, prune: true, "+spec+"}")
	}
	const fromRoot = "sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}"
	return map[string]fault{
		"image":        {plain, new(cluster.ImagePullBackOff()), "cannot pull the image app:1.0"},
		"registry":     {pods("DaemonSet", "", ""), new(cluster.ImagePullTimeout()), "can reach the registry"},
		"crash":        {withLogin, new(cluster.Crash("cannot open the database with kq7Zr2pXw9\n")), "open the database with ***"},
		"memory":       {pods("StatefulSet", "", ""), new(cluster.OOMKilled()), "exceeds its memory limit"},
		"probe":        {plain, new(cluster.ProbeFailure("connection refused")), "fails its probe"},
		"secret":       {plain, new(cluster.ConfigError(`secret "login" not found`)), "needs Secret login"},
		"key":          {plain, new(cluster.ConfigError("couldn't find key user in ConfigMap key/login")), "needs the key user"},
		"volume":       {plain, new(cluster.MountFailure(`configmap "pages" not found`)), "needs ConfigMap pages"},
		"chart-image":  {releaseOf("app", ""), new(cluster.ImagePullBackOff()), "Deployment chart-image/chart-image cannot pull"},
		"room":         {manifests: pods("Deployment", "resources: {requests: {cpu: 999}}, ", ""), says: "has no room on any node"},
		"selector":     {manifests: pods("Deployment", "", "nodeSelector: {disk: gold}, "), says: "fits on no node"},
		"claim":        {manifests: claim + pods("Deployment", "", mountsClaim), says: "which does not bind"},
		"lone-claim":   {manifests: claim, says: `"absent" not found`},
		"no-claim":     {manifests: pods("Deployment", "", mountsClaim), says: "needs PersistentVolumeClaim no-claim"},
		"quota":        {manifests: quota + plain, says: "because of a ResourceQuota"},
		"account":      {manifests: pods("StatefulSet", "", "serviceAccountName: nobody, "), says: "its ServiceAccount does not exist"},
		"pod-security": {manifests: pods("Deployment", "", "hostNetwork: true, "), says: "violates PodSecurity"},
		"webhook":      {manifests: plain, says: "an admission webhook does not answer"},
		"hook":         {manifests: releaseOf("hooked", ""), says: "as the pre-install hook of its chart"},
		"given-up":     {manifests: releaseOf("rejected", ""), says: "helm-controller has stopped trying"},
		"no-chart":     {manifests: releaseOf("absent", ""), says: "invalid chart reference"},
		"values":       {manifests: releaseOf("app", "valuesFrom: [{kind: Secret, name: absent}], "), says: "spec.valuesFrom"},
		"path":         {manifests: kustomizationOf("path: ./absent, " + fromRoot), says: "path not found"},
		"dependency":   {manifests: kustomizationOf("dependsOn: [{name: absent}], " + fromRoot), says: "spec.dependsOn"},
		"source": {
			manifests: inNamespace(source("").apiVersion, "GitRepository", "spec: {interval: 1h, url: 'https://127.0.0.1:1/a'}") +
				kustomizationOf("sourceRef: {kind: GitRepository, name: $}"),
			says: "GitRepository source/source cannot be fetched",
		},
	}
}

// faultyFleet has a chain of three Kustomizations that wait for what they apply, and each fault at a random depth.
func faultyFleet(seed uint64) (all files, fileOf map[string]string) {
	const waits = "wait: true\n  timeout: 5s"
	inChart := strings.NewReplacer("$", "{{ .Release.Name }}")
	hook := strings.NewReplacer("spec: {template", "spec: {activeDeadlineSeconds: 1, template",
		"kind: Job\nmetadata: {", "kind: Job\nmetadata: {annotations: {helm.sh/hook: pre-install}, ")
	all = files{
		path + "/level1.yaml": child("level1", "level1", waits), "level1/next.yaml": child("level2", "level2", waits),
		"level2/next.yaml": child("level3", "level3", waits), "level3/fine.yaml": configMap("fine"),
		"charts/app/Chart.yaml":             "{apiVersion: v2, name: app, version: 1.0.0}",
		"charts/hooked/Chart.yaml":          "{apiVersion: v2, name: hooked, version: 1.0.0}",
		"charts/rejected/Chart.yaml":        "{apiVersion: v2, name: rejected, version: 1.0.0}",
		"charts/rejected/templates/a.yaml":  "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a b: c}}",
		"charts/app/templates/app.yaml":     inChart.Replace(strings.ReplaceAll(pods("Deployment", "", ""), "$", "'$'")),
		"charts/hooked/templates/hook.yaml": inChart.Replace(hook.Replace(strings.ReplaceAll(pods("Job", "", ""), "$", "'$'"))),
	}
	fileOf = map[string]string{}
	random := rand.New(rand.NewPCG(seed, 0))
	for _, name := range slices.Sorted(maps.Keys(faults())) {
		fileOf[name] = fmt.Sprintf("level%d/%s.yaml", 1+random.IntN(3), name)
		namespace := "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: $, labels: {pod-security.kubernetes.io/enforce: baseline}}\n"
		all[fileOf[name]] = strings.ReplaceAll(namespace+faults()[name].manifests, "$", name)
	}
	return all, fileOf
}

func TestDoctorNamesTheCauseAndTheFileOfEachFault(t *testing.T) {
	t.Parallel()
	all, fileOf := faultyFleet(1)
	w := (&world{TB: t}).onCluster(cluster.Options{HelmController: true, Jobs: true}).withFiles(nil)
	w.install("--profile", "standard", "--verify=false").ok()
	for name, f := range faults() {
		if f.script != nil {
			w.cluster.ScriptPods(name, *f.script)
		}
	}
	w.apply(manifest(ref{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "guard"}, `webhooks:
- {name: guard.lab.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: 'https://127.0.0.1:1'},
   namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: webhook}},
   rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}`))
	w.commit(all)
	w.sync()

	var missed []string
	var r *result
	for start := time.Now(); time.Since(start) < 90*time.Second && (r == nil || missed != nil); time.Sleep(time.Second) {
		r, missed = w.run("doctor").ok(), nil
		var causes []string
		for _, f := range r.Findings {
			if f.ID == "sync.tree" {
				causes = append(causes, fmt.Sprint(f.Summary, f.Details, f.Fix))
			}
		}
		for name, f := range faults() {
			names := func(text string) bool {
				return strings.Contains(text, f.says) && strings.Contains(text, " is in "+fileOf[name]+":")
			}
			if !slices.ContainsFunc(causes, names) {
				missed = append(missed, name)
			}
		}
		if len(causes) != len(faults()) {
			missed = append(missed, fmt.Sprintf("%d findings for %d faults", len(causes), len(faults())))
		}
	}
	text := w.text("doctor").ok()
	t.Log(text.stdout)
	w.expect(missed == nil, "each fault and nothing else, but missed %v", missed)
	text.says("last changed in", "Flux itself works. But not everything works")

	one := w.text("doctor", "chart-image").exits(4).says("cannot pull the image")
	one.want(!strings.Contains(one.stdout, "quota"), "only that release")
	w.as("viewer", bind("ClusterRoleBinding", "", "view")).text("doctor", "level1").exits(4).says("cannot open the database")
	w.as("local", bind("RoleBinding", fluxNS, "cluster-admin")).run("doctor").finds("unknown", "sync.tree", "could not be listed", "pods")
	w.run("doctor", "levl1").exits(2).says("level1")
	w.text("verify", "--probe", "passive", "--all", "--timeout", "2m").exits(4)
}

func TestDoctorFindsAControllerThatHasStoppedWorking(t *testing.T) {
	w := newWorld(t)
	w.install("--verify=false").ok()
	w.check(w.cluster.Freeze(flux.Source))
	ask := func(ago time.Duration) {
		w.patch(source(fluxNS), `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"`+time.Now().Add(-ago).Format(time.RFC3339)+`"}}}`)
	}
	ask(time.Second)
	w.run("doctor").ok()
	ask(time.Hour)
	w.run("doctor").exits(4).finds("fail", "controller.stuck", "source-controller", "rollout restart deploy/source-controller")
	w.check(w.cluster.Thaw(flux.Source))
	w.sync()
	w.text("doctor").ok().says("Flux is healthy.")
}

func TestDoctorBlamesNothingWhileANewSourceControllerFetchesAgain(t *testing.T) {
	w := newWorld(t)
	w.commit(files{path + "/apps.yaml": child("apps", "apps"), "apps/one.yaml": configMap("one")})
	w.install("--verify=false", "--all").ok()

	// A suspended source is not fetched again, so its artifact stays away for as long as the test needs.
	w.patch(source(fluxNS), `{"spec":{"suspend":true}}`)
	w.patch(controller(flux.Source), `{"spec":{"template":{"metadata":{"annotations":{"restarted":"once"}}}}}`)
	for _, name := range []string{fluxNS, "apps"} {
		w.await(name+" to miss the artifact", func() bool {
			_, message := w.readyCondition(kustomization(name))
			w.request(kustomization(name))
			return strings.Contains(message, "artifact not found")
		})
	}
	w.await("doctor to look between two tries", func() bool {
		r := w.text("doctor", "--all", "--allow", "sync.suspended").ok()
		return strings.Contains(r.stdout, "Kustomization flux-system/flux-system waits until source-controller")
	})
}
