package e2e

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/lab/charts"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	labrelease "github.com/fluxstrap/fluxstrap/lab/release"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// tenantFleet has a Helm release, a tenant, a patch of a controller, and an alert with the fields that v1 lacks.
func tenantFleet() files {
	all := greeterFiles("hello")
	all[path+"/apps.yaml"] = child("apps", "apps")
	all["apps/shop.yaml"] = configMap("shop") + manifest(ref{"apps/v1", "Deployment", "default", "shop"}, `spec:
  selector: {matchLabels: {app: shop}}
  template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: shop, image: shop}]}}`)
	all["apps/tenant.yaml"] = manifest(ref{"v1", "Namespace", "", "tenant"}, "") +
		manifest(ref{"v1", "ServiceAccount", "tenant", "tenant"}, "") +
		manifest(ref{"rbac.authorization.k8s.io/v1", "RoleBinding", "tenant", "tenant"}, `roleRef: {kind: ClusterRole, name: cluster-admin, apiGroup: rbac.authorization.k8s.io}
subjects: [{kind: ServiceAccount, name: tenant, namespace: tenant}]`) +
		manifest(ref{"kustomize.toolkit.fluxcd.io/v1", "Kustomization", "tenant", "tenant"}, `spec:
  {interval: 1h, prune: true, path: ./tenant, targetNamespace: tenant, serviceAccountName: tenant,
   sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}`)
	all["tenant/team.yaml"] = configMap("team")
	all["apps/alerts.yaml"] = alertFiles("v1beta3", "chat", "  summary: the lab # for the chat\n") +
		manifest(notification("v1beta3", "Provider", "chat"), "spec:\n  type: generic\n  interval: 1h\n  suspend: true")
	return all
}

func notification(version, kind, name string) ref {
	return ref{"notification.toolkit.fluxcd.io/" + version, kind, fluxNS, name}
}

func alertFiles(version, name, more string) string {
	return manifest(notification(version, "Alert", name),
		"spec:\n"+more+"  providerRef: {name: chat}\n  eventSources: [{kind: Kustomization, name: '*'}]")
}

// newestWorld is tenantFleet on Flux 2.9, on a cluster that can also run 2.10.
type newestWorld struct {
	*world
	began   files
	objects map[string]string
	intact  map[ref]string
}

func newNewestWorld(t *testing.T) *newestWorld {
	t.Helper()
	t.Parallel()
	w := (&world{TB: t}).onCluster(cluster.Options{HelmController: true, NewestFlux: true}).withFiles(tenantFleet()).withPublishedReleases()
	w.install("--version", labrelease.Next, "--profile", "standard", "--verify=false").ok()
	w.edit(folder+"kustomization.yaml", "resources:", `patches:
- target: {kind: Deployment, name: 'source-controller|kustomize-controller'}
  patch: '- {op: add, path: /spec/template/spec/containers/0/args/-, value: --feature-gates=ObjectLevelWorkloadIdentity=true}'
resources:`)
	w.sync()
	w.awaitGreeting("hello")
	team := ref{"v1", "ConfigMap", "tenant", "team"}
	w.awaitObjects(team)
	var pods corev1.PodList
	w.await("the shop's pod", func() bool {
		w.check(w.cluster.Client.List(w.Context(), &pods, client.InNamespace("default")))
		return len(pods.Items) == 1
	})
	intact := w.uidsOf(workload("shop"), workload("greeter"), team, ref{"v1", "Pod", "default", pods.Items[0].Name})
	return &newestWorld{w, w.files(), w.fluxUIDs(), intact}
}

// runs checks one stop of the journey: the programs, the UIDs, and that a commit reaches the Helm release.
func (n *newestWorld) runs(controllers, storedAlerts string) {
	w := n.world
	w.Helper()
	w.expect(strings.Contains(w.container(flux.Source).Image, controllers), "the images of %s", controllers)
	stored := w.field(crd("alerts.notification.toolkit.fluxcd.io"), "status.storedVersions")
	w.expect(strings.Contains(stored, storedAlerts), "Alerts to be stored as %s, but saw %s", storedAlerts, stored)
	uids := w.fluxUIDs()
	for name, uid := range n.objects {
		w.expect(uids[name] == uid, "%s to keep its UID", name)
	}
	w.expectIntact(n.intact)
	w.edit(path+"/greeter.yaml", "greeting: hello", "greeting: changed")
	w.sync()
	w.awaitGreeting("changed")
	w.edit(path+"/greeter.yaml", "greeting: changed", "greeting: hello")
	w.sync()
	w.awaitGreeting("hello")
}

func (n *newestWorld) isAsItBegan() {
	n.Helper()
	now := n.files()
	for name, content := range n.began {
		n.expect(now[name] == content, "%s to be as it began, but it is:\n%.2000s", name, now[name])
	}
	n.await("the Alert to be as it began", func() bool {
		alert := notification("v1beta3", "Alert", "chat")
		return n.field(alert, "spec.summary") == "the lab" && n.get(alert).Object["spec"].(map[string]any)["eventMetadata"] == nil
	})
}

func TestUpgradeToTheNewestFluxAndBack(t *testing.T) {
	n := newNewestWorld(t)
	w, backups := n.world, filepath.Join(n.home, "backups")
	upgrade := []string{"install", "--version", labrelease.Newest, "--backup-dir", backups}

	w.run("install", "--rollback").refused("flux.rollback", "same version")
	w.step("a change of behaviour that would stop a sync is refused", func(w *world) {
		const file = "apps/signs-in.yaml"
		w.commit(files{file: manifest(fluxSource("OCIRepository", "signs-in"),
			"spec: {interval: 1h, url: 'oci://127.0.0.1:1/a', serviceAccountName: puller, provider: aws}")})
		w.run(upgrade...).refused("flux.behaviour", "serviceaccounts/token", file)
		w.commit(nil, file)
	})
	r := w.text(upgrade...).ok().says("install --rollback goes back to Flux v2.9.5", "object identity is always on")
	t.Log(r.stdout)
	w.expect(strings.Contains(w.files()["apps/alerts.yaml"], "  eventMetadata:\n    summary: the lab # for the chat"), "the summary to move")
	w.expect(w.field(notification("v1", "Alert", "chat"), "spec.eventMetadata.summary") == "the lab", "the Alert to keep its summary")
	w.expect(strings.Contains(w.cluster.Logs(500), "feature gate is now retired"), "the program of 2.10 to run")
	n.runs(":v1.10.", "v1]")
	w.run(upgrade...).unchanged()

	w.step("a field that the earlier Flux lacks stops the rollback", func(w *world) {
		inline := ref{helmRelease().apiVersion, "HelmRelease", fluxNS, "inline"}
		w.apply(manifest(inline, "spec: {suspend: true, interval: 1h, chart: {kind: OCIRepository, spec: {url: 'oci://127.0.0.1/a'}}}"))
		w.run("install", "--rollback").refused("crd.stored-versions", "inline", "spec.chart.spec.url")
		w.remove(inline)
	})
	w.step("back, from a machine with no backup and with the controllers down", func(w *world) {
		w.commit(files{"apps/later.yaml": alertFiles("v1", "later", "")})
		w.sync()
		w.awaitObjects(notification("v1", "Alert", "later"))
		w.stop(flux.Kustomize)
		w.stop(flux.Source)
		t.Log(w.text("install", "--rollback").ok().says("Plan: roll Flux back to v2.9.5").stdout)
		w.expect(w.files()["apps/later.yaml"] == alertFiles("v1beta3", "later", ""), "the later commit to stay, at the older API")
		w.awaitObjects(notification("v1beta3", "Alert", "later"))
	})
	n.runs(":v1.9.", "[v1beta3]")
	n.isAsItBegan()
	w.run("install", "--rollback").unchanged()
	w.run("install", "--rollback-to", must(filepath.Glob(backups + "/*"))(w)[0]).unchanged()
	w.run("install", "--rollback-to", w.write("other.yaml", configMap("a"))).refused("flux.rollback", "not a backup of this cluster")
}

// Each run is killed at the first write that no earlier run has made. So every write is once the last.
func (w *world) killAtEveryWrite(args ...string) {
	w.Helper()
	var seen sync.Map
	isNew := func(_ int, write traffic.Request) bool {
		_, known := seen.LoadOrStore(fmt.Sprint(write.Method, write.Path, write.Query), true)
		return !known
	}
	for kills := 0; ; kills++ {
		if r := w.signalAt(w.command(binary, args...), os.Kill, isNew); r.code >= 0 {
			r.ok()
			w.Logf("finished after %d kills", kills)
			return
		}
		w.expireLeases()
	}
}

func TestUpgradeAndRollbackKilledAtEveryWrite(t *testing.T) {
	onlyInLongRun(t, "it takes minutes")
	n := newNewestWorld(t)
	n.killAtEveryWrite("install", "--version", labrelease.Newest, "--verify=false")
	n.runs(":v1.10.", "v1]")
	n.killAtEveryWrite("install", "--rollback", "--verify=false")
	n.runs(":v1.9.", "[v1beta3]")
	n.isAsItBegan()
}

func TestAFailedUpgradeNamesTheWayBack(t *testing.T) {
	onlyInLongRun(t, "TestUpgradeToTheNewestFluxAndBack covers the main path")
	n := newNewestWorld(t)
	n.cluster.ScriptPods(flux.Kustomize, cluster.Crash("cannot start"))
	n.text("install", "--version", labrelease.Newest).exits(4).says("to go back to Flux v2.9.5", "fluxstrap install --rollback")
	n.cluster.UnscriptPods(flux.Kustomize)
	n.run("install", "--rollback").ok()
	n.runs(":v1.9.", "[v1beta3]")
	n.isAsItBegan()
}

// The lab has no programs for Flux 2.3. So the rollback ends at its first wait for them, after all its own writes.
func TestFromAnOldFluxToTheNewestAndBack(t *testing.T) {
	onlyInLongRun(t, "TestUpgradeToTheNewestFluxAndBack covers the main path")
	old := newOldWorldOn(t, "v2.3.0", cluster.Options{HelmController: true, NewestFlux: true})
	w, began := old.world, old.files()
	before, _ := w.fluxObjects()
	w.run(old.upgradeTo(labrelease.Newest, "--verify=false")...).ok()
	r := w.text("install", "--rollback", "--verify=false", "--timeout", "20s", "--allow", "flux.upgrade")
	t.Log(r.stderr, r.stdout)
	w.expect(maps.Equal(w.files(), began), "Git to be as it began")
	// The API server has filled in defaults, and the root Kustomization stays suspended until its source has fetched.
	for _, was := range before {
		now := w.get(refTo(was))
		w.expect(now != nil && now.GetUID() == was.GetUID() && equality.Semantic.DeepDerivative(was.Object["spec"], now.Object["spec"]),
			"%s to be as it began, with %v", refTo(was), was.Object["spec"])
	}
	_, crds := w.fluxObjects()
	for _, definition := range kube.AllAs[apiextensionsv1.CustomResourceDefinition](crds, "CustomResourceDefinition") {
		for _, stored := range definition.Status.StoredVersions {
			w.expect(kube.HasVersion(definition, stored), "%s to store only versions of Flux 2.3", definition.Name)
		}
	}
}

// A controller lists its flags in its help, and rejects an unknown gate before it looks for a cluster.
func TestTheTableOfOptionsAgreesWithThePrograms(t *testing.T) {
	t.Parallel()
	w := &world{TB: t}
	newest, set := must(shared.Tools.NewestControllers(t.Context()))(w), shared.Tools
	programs := map[string]uint{set.SourceController: 9, set.KustomizeController: 9, must(set.HelmController(t.Context()))(w): 9}
	for _, name := range []string{flux.Source, flux.Kustomize, flux.Helm, flux.Notification} {
		programs[filepath.Join(newest, name)] = 10
	}
	var gates []string
	for _, name := range flux.Components() {
		gates = slices.Concat(gates, flux.Options(name, 9), flux.Options(name, 10), []string{flux.GateFlag("OptimizedGitClones")})
	}
	gates = kube.Where(slices.Compact(slices.Sorted(slices.Values(gates))), func(o string) bool { return strings.Contains(o, "=") })
	for program, minor := range programs {
		output := func(arg string) string {
			command := exec.CommandContext(t.Context(), program, arg)
			command.Env = []string{"KUBECONFIG=" + os.DevNull, "HOME=" + t.TempDir()}
			out, _ := command.CombinedOutput() // it always fails, for lack of a cluster
			return string(out)
		}
		var has []string
		for _, match := range regexp.MustCompile(`(?m)^ +(--[\w-]+)`).FindAllStringSubmatch(output("--help"), -1) {
			has = append(has, match[1])
		}
		for _, gate := range gates {
			if !strings.Contains(output(gate+"=false"), "not supported") {
				has = append(has, gate)
			}
		}
		table := flux.Options(filepath.Base(program), minor)
		if extra, missing := flux.Without(table, has), flux.Without(has, table); len(extra)+len(missing) > 0 {
			t.Errorf("%s of Flux 2.%d lacks %v, and the table lacks %v", filepath.Base(program), minor, extra, missing)
		}
	}
}

func TestAChartFromAnOCIRepositoryInTheRelease(t *testing.T) {
	t.Parallel()
	options := cluster.Options{HelmController: true, NewestFlux: true, Nodes: []cluster.Node{{NoNetwork: true}}}
	w := (&world{TB: t}).onCluster(options).withFiles(nil).withPublishedReleases()
	server := w.chartServer(charts.Network("1.0.0"))
	w.commit(files{
		"bootstrap/secrets.yaml": chartSecrets(server),
		path + "/network.yaml": manifest(chartRelease("cilium"), fmt.Sprintf(`spec:
  interval: 1h
  chart:
    kind: OCIRepository
    spec: {url: 'oci://%s/charts/cilium', ref: {semver: '*'}, secretRef: {name: pull}, certSecretRef: {name: ca}}`, server.Host)),
	})
	config := w.write("cold.yaml", "prerequisites: [{path: bootstrap}, {helmRelease: flux-system/cilium}]")

	w.install("-f", config, "--version", labrelease.Newest, "--profile", "standard", "--verify=false", "--all").ok()
	_, message := w.readyCondition(chartRelease("cilium"))
	w.expect(strings.Contains(message, "upgrade succeeded"), "helm-controller to take over, not: %s", message)
	w.expect(w.field(ref{"apps/v1", "DaemonSet", fluxNS, "cilium"}, "metadata.generation") == "1", "no rollout")

	server.ChangePassword()
	w.request(fluxSource("OCIRepository", "flux-system-cilium"))
	w.awaitReady(fluxSource("OCIRepository", "flux-system-cilium"), "False")
	t.Log(w.text("doctor", "cilium").exits(4).says("cannot be fetched", path+"/network.yaml").stdout)
}
