package e2e

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fluxstrap/fluxstrap/lab/charts"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

func fluxInstance() ref { return ref{"fluxcd.controlplane.io/v1", "FluxInstance", fluxNS, "flux"} }

// operatorWorld has the real Flux Operator, which takes minutes to build, and a workstation that trusts its chart server.
func operatorWorld(t *testing.T, node cluster.Node) (*world, *charts.Server) {
	t.Parallel()
	w := startWorld(t, cluster.Options{HelmController: true, Operator: true, Nodes: []cluster.Node{node}})
	operator := must(charts.Operator(must(shared.Tools.Operator(w.Context()))(w)))(w)
	server := w.chartServer(operator, charts.Instance(), charts.Network("1.0.0"))
	authorities := w.write("ca.pem", string(must(os.ReadFile(w.host.CAFile))(w))+string(server.CA))
	return w.with("FLUXSTRAP_VERSION=", "FLUXSTRAP_MANIFESTS=", "FLUXSTRAP_CA_FILE="+authorities), server
}

func instanceSpec(version, sync, more string) string {
	return fmt.Sprintf("{distribution: {version: '%s', registry: ghcr.io/fluxcd}, sync: {path: %s, %s}, %s"+
		"components: [source-controller, kustomize-controller, helm-controller]}", version, path, sync, more)
}

func (w *world) hasNoFluxFiles() {
	w.Helper()
	names := slices.Collect(maps.Keys(w.files()))
	w.expect(!strings.Contains(strings.Join(names, " "), "gotk-"), "no gotk- file among %v", names)
}

func TestOperatorRepositoryFromGit(t *testing.T) {
	w, server := operatorWorld(t, cluster.Node{NoNetwork: true})
	fromChart := func(name, more string) string {
		return ociChart(server, name) +
			manifest(chartRelease(name), "spec: {interval: 1h, chartRef: {kind: OCIRepository, name: "+name+"}"+more+"}")
	}
	url := "ssh://git@" + w.host.SSHHostname + "/" + w.repo.FullName()
	sync := "kind: GitRepository, name: fleet, pullSecret: deploy-key, ref: refs/heads/" + w.branch() + ", url: '" + url + "'"
	w.commit(files{
		path + "/apps.yaml":      strings.Replace(child("apps", "apps"), "name: flux-system}", "name: fleet}", 1),
		"bootstrap/secrets.yaml": chartSecrets(server),
		"apps/network.yaml":      fromChart("cilium", ", targetNamespace: kube-system, releaseName: cilium"),
		"apps/operator.yaml":     fromChart("flux-operator", ""),
		"apps/instance.yaml":     fromChart("flux-instance", ", values: {instance: "+instanceSpec("2.1.x", sync, "")+"}"),
	})
	config := w.write("cold.yaml", "prerequisites: [{path: bootstrap}, {helmRelease: flux-system/cilium}]")
	agent := ref{"apps/v1", "DaemonSet", "kube-system", "cilium"}

	w.step("what the instance decides is refused", func(w *world) {
		w.install("-f", config, "--version", "v2.8.8").refused("operator.option", "--version", "distribution.version")
		w.edit("apps/instance.yaml", url, url+"-other")
		w.install("-f", config).refused("sync.target", url+"-other", "sync.url")
		w.edit("apps/instance.yaml", url+"-other", url)
	})
	w.step("a version that the operator does not have is named", func(w *world) {
		w.install("-f", config).named("operator.instance", "BuildFailed", "apps/instance.yaml")
		w.edit("apps/instance.yaml", "2.1.x", "2.x")
	})
	keepsPods := w.untouched(agent, controller("flux-operator"))
	w.step("the next run syncs, and Flux takes all three releases over", func(w *world) {
		head := w.head()
		w.install("-f", config, "--all").probed("branch")
		for _, name := range []string{"cilium", "flux-operator", "flux-instance"} {
			_, message := w.readyCondition(chartRelease(name))
			w.expect(strings.Contains(message, "upgrade succeeded"), "helm-controller to take over, not: %s", message)
		}
		keepsPods(w)
		w.expect(w.head() == head && len(w.keys()) == 1 && w.get(secret("deploy-key")) != nil, "one key, and no commit")
		w.hasNoFluxFiles()
	})
	w.step("the other commands understand it", func(w *world) {
		w.install("-f", config).unchanged()
		w.run("preflight").ok().wroteNothing()
		w.run("doctor").ok().finds("pass", "operator.instance", "Ready")
		w.run("verify").probed("branch")
		old := w.keys()[0]
		w.run("rotate").ok()
		w.expect(len(w.keys()) == 1 && w.keys()[0].ID != old.ID, "one new key")
	})
	w.step("a controller that was deleted comes back", func(w *world) {
		w.remove(controller("source-controller"))
		w.run("install", "--verify=false").ok().plans("reconcile", "FluxInstance")
	})
	w.step("uninstall leaves the releases, and install starts Flux again", func(w *world) {
		w.run("uninstall", "--yes").ok()
		w.expect(w.get(fluxInstance()) == nil && w.get(controller("source-controller")) == nil, "Flux to be gone")
		w.expect(len(w.keys()) == 0 && w.get(workload("app")) != nil, "no key, and the workload")
		keepsPods(w)
		w.install("-f", config).probed("branch")
		keepsPods(w)
	})
}

func TestOperatorRepositoryFromAnOCIRoot(t *testing.T) {
	w, server := operatorWorld(t, cluster.Node{NoNetwork: true})
	trust := "kustomize: {patches: [{target: {kind: OCIRepository}, patch: '- {op: add, path: /spec/certSecretRef, value: {name: ca}}'}]}, "
	sync := "kind: OCIRepository, pullSecret: registry, ref: stable, url: 'oci://" + server.Host + "/fleet'"
	w.commit(files{
		path + "/instance.yaml":  manifest(fluxInstance(), "spec: "+instanceSpec("2.x", sync, trust)),
		path + "/apps.yaml":      strings.Replace(child("apps", "apps"), "GitRepository", "OCIRepository", 1),
		"bootstrap/secrets.yaml": chartSecrets(server),
		"apps/network.yaml": manifest(fluxSource("HelmRepository", "charts"), "spec: {type: oci, url: 'oci://"+server.Host+
			"/charts', secretRef: {name: pull}, certSecretRef: {name: ca}}") + manifest(chartRelease("cilium"),
			"spec: {interval: 1h, chart: {spec: {chart: cilium, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}}"),
	})
	config := w.write("cold.yaml", "operatorChart: oci://"+server.Host+"/charts/flux-operator\n"+
		"prerequisites: [{path: bootstrap}, {helmRelease: flux-system/cilium}]")
	login := func(password string) *world {
		return w.with("FLUXSTRAP_OCI_CREDS=" + server.Username + ":" + password + "@" + server.Host)
	}

	w.install("-f", config).refused("credential.usable", "Secret registry", "FLUXSTRAP_OCI_CREDS")
	login("wrong").install("-f", config).refused("credential.usable", "rejects")
	login(server.Password).install("-f", config).refused("operator.instance", "push the artifact")

	w.check(server.PushArtifact(w.Context(), "fleet:stable", w.files()))
	r := login(server.Password).install("-f", config, "--all").probed("passive")
	r.want(len(r.hostWrites) == 0 && !strings.Contains(r.stdout+r.stderr, server.Password), "no write to Git, and no password")
	_, message := w.readyCondition(chartRelease("cilium"))
	w.expect(strings.Contains(message, "upgrade succeeded"), "helm-controller to take over, not: %s", message)
	w.expect(w.field(ref{"apps/v1", "DaemonSet", fluxNS, "cilium"}, "metadata.generation") == "1", "no rollout")
	w.expect(w.get(workload("app")) != nil, "the workload")
	w.install("-f", config).unchanged()
	w.run("doctor").ok().finds("pass", "operator.instance")
	w.run("verify").probed("passive")

	server.ChangePassword()
	w.run("rotate").refused("credential.usable", "FLUXSTRAP_OCI_CREDS")
	login(server.Password).run("rotate").probed("passive")
	w.run("uninstall", "--yes").ok()
	w.expect(w.get(fluxInstance()) == nil && w.get(workload("app")) != nil, "Flux to be gone, and the workload to stay")
}

func TestTakeOverFromTheRealOperator(t *testing.T) {
	w, server := operatorWorld(t, cluster.Node{})
	sync := "kind: GitRepository, pullSecret: flux-system, ref: refs/heads/" + w.branch() +
		", url: 'ssh://git@" + w.host.SSHHostname + "/" + w.repo.FullName() + "'"
	instance := fluxInstance()
	instance.name += ", annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}"
	const patches = "patches: [{target: {kind: ServiceAccount}, " +
		"patch: '- {op: add, path: /metadata/labels/team, value: platform}'}]"
	spec := instanceSpec("2.8.x", sync, "cluster: {multitenant: true}, kustomize: {"+patches+"}, ")
	w.commit(files{path + "/instance.yaml": manifest(instance, "spec: "+spec)})
	w.with("FLUXSTRAP_OCI_CREDS="+server.Username+":"+server.Password+"@"+server.Host).
		install("--operator-chart", "oci://"+server.Host+"/charts/flux-operator", "--verify=false").ok()
	kept := w.uidsOf(workload("app"), kustomization(fluxNS), controller("source-controller"))

	w.install("--force", "--dry-run").ok().finds("pass", "flux.takeover", "remove it from Git")
	w = w.withPublishedReleases()
	w.commit(nil, path+"/instance.yaml")
	w.sync()
	w.install().refused("flux.foreign", "flux-operator")
	w.install("--force").refused("flux.takeover", "--default-service-account=default").
		refused("flux.takeover", "spec.kustomize.patches[0]")
	w.configured("lockdown: true\n"+patches, "--force", "--verify=false").ok().plans("delete", "FluxInstance")
	w.expect(slices.Contains(w.container("helm-controller").Args, "--default-service-account=default"), "the lockdown")
	w.expect(w.field(ref{"v1", "ServiceAccount", fluxNS, "helm-controller"}, "metadata.labels.team") != "", "the patch")
	w.expect(w.get(fluxInstance()) == nil && w.runs("flux-operator"), "the FluxInstance to be gone, while the operator runs")
	w.takenOver(labels.Set{"fluxcd.controlplane.io/name": "", "kustomize.toolkit.fluxcd.io/ssa": ""})
	w.expectIntact(kept)
	w.run("doctor").ok().finds("pass", "flux.drift")
}
