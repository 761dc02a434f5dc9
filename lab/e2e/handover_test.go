package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

const teamPatch = "patches: [{target: {kind: ServiceAccount}, patch: '- {op: add, path: /metadata/labels/team, value: platform}'}]"

// handoverWorld has a Flux from files, with a lockdown and a patch.
type handoverWorld struct {
	*world
	// operatorChart are the arguments that say where the operator's chart is.
	operatorChart []string
	kept          map[ref]string
}

func newHandoverWorld(t *testing.T) handoverWorld {
	w, server := operatorWorld(t, cluster.Node{})
	w = w.with("FLUXSTRAP_OCI_CREDS=" + server.Username + ":" + server.Password + "@" + server.Host)
	w.commit(files{
		path + "/apps.yaml": child("apps", "apps", "serviceAccountName: kustomize-controller"),
		"apps/data.yaml":    manifest(claim("data"), smallClaim),
	})
	h := handoverWorld{world: w, operatorChart: []string{"--operator-chart", "oci://" + server.Host + "/charts/flux-operator"}}
	h.takeBack(w).ok()
	w.awaitObjects(claim("data"))
	h.kept = w.uidsOf(workload("app"), claim("data"), kustomization(fluxNS), kustomization("apps"), source(fluxNS),
		controller("source-controller"), crd("helmreleases.helm.toolkit.fluxcd.io"), namespace(fluxNS))
	return h
}

// takeBack installs Flux from files.
func (h handoverWorld) takeBack(w *world) *result {
	return w.withPublishedReleases().configured("version: v2.8.8\nlockdown: true\n"+teamPatch+
		"\ncomponents: [source-controller, kustomize-controller, helm-controller]", "--force", "--verify=false")
}

func (w *world) describeInstance(more string) {
	sync := "kind: GitRepository, pullSecret: flux-system, ref: refs/heads/" + w.branch() + ", url: '" + w.field(source(fluxNS), "spec.url") + "'"
	instance := fluxInstance()
	instance.name += ", annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}"
	w.commit(files{path + "/instance.yaml": manifest(instance, "spec: "+instanceSpec("2.8.x", sync, more))})
}

const sameSettings = "cluster: {multitenant: true}, kustomize: {" + teamPatch + "}, "

func (h handoverWorld) handOver() []string {
	return append([]string{"install", "--force", "--verify=false"}, h.operatorChart...)
}

func (h handoverWorld) expectHandedOver(w *world) {
	w.Helper()
	w.hasNoFluxFiles()
	w.sync()
	w.expectIntact(h.kept)
	w.expect(w.field(ref{"v1", "ServiceAccount", fluxNS, "helm-controller"}, "metadata.labels.team") != "", "the patch")
	w.hasArgs("kustomize-controller", "--no-cross-namespace-refs=true", "--default-service-account=default")
	w.expect(w.get(controller("kustomize-controller")).GetLabels()["app.kubernetes.io/managed-by"] == "flux-operator", "the operator's label")
}

func (h handoverWorld) goBack(w *world) {
	w.Helper()
	w.commit(nil, path+"/instance.yaml")
	w.sync()
	h.takeBack(w).ok().plans("delete", "FluxInstance")
	w.expectIntact(h.kept)
}

func TestHandOverToTheRealOperatorAndBack(t *testing.T) {
	h := newHandoverWorld(t)
	h.step("what the instance lacks is refused", func(w *world) {
		w.describeInstance("")
		w.run(h.handOver()...).refused("flux.takeover", "--no-remote-bases=true", "metadata.labels.team", "serviceAccountName")
		w.describeInstance(sameSettings)
		t.Log(w.text(append(h.handOver(), "--dry-run")...).ok().wroteNothing().says("hand Flux over", "gotk-sync.yaml").stdout)
	})
	h.step("so is what would change more than who runs Flux", func(w *world) {
		dryRun, list := append(h.handOver(), "--dry-run"), folder+"kustomization.yaml"
		was := w.files()[list]

		w.edit(path+"/instance.yaml", "refs/heads/"+w.branch(), "refs/tags/v1")
		w.run(dryRun...).refused("sync.target", "would make it follow tag v1")
		w.describeInstance(sameSettings)

		w.commit(files{folder + "own.yaml": configMap("own"), list: `resources: [gotk-components.yaml, gotk-sync.yaml, own.yaml]
patches:
- patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: default}, data: {more: text}}'
- patch: '{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}'`})
		w.run(dryRun...).refused("flux.takeover", "a patch of ConfigMap/default/own")
		w.commit(files{list: was}, folder+"own.yaml")

		other := files{
			"clusters/other/flux-system/gotk-sync.yaml":     strings.ReplaceAll(w.files()[folder+"gotk-sync.yaml"], path, "clusters/other"),
			"clusters/other/flux-system/kustomization.yaml": "resources: [../../lab/flux-system]",
		}
		w.commit(other)
		w.run(append(dryRun, "--allow", "flux.takeover")...).refused("flux.shared", "clusters/other also reads")
		w.commit(nil, slices.Collect(maps.Keys(other))...)

		const title = "flux-system-main-flux-system-./" + path
		w.addDeployKey(title)
		w.run(append(dryRun, "--allow", "flux.takeover")...).refused("flux.shared", "another cluster may sync", title)
		w.run(append(dryRun, "--allow", "flux.shared")...).ok()
		keys := w.keys()
		w.check(w.repo.DeleteKey(w.Context(), keys[slices.IndexFunc(keys, func(k githost.Key) bool { return k.Title == title })].ID))
	})
	h.step("a run that is killed is finished by the next", func(w *world) {
		isInstance := func(_ int, write traffic.Request) bool { return strings.Contains(write.Path, "/fluxinstances/") }
		w.signalAt(w.command(binary, h.handOver()...), os.Kill, isInstance).says("saved")
		w.expireLeases()
		t.Log(w.text(h.handOver()...).ok().stdout)
		h.expectHandedOver(w)
		w.run(h.handOver()...).unchanged()
	})
	h.step("and back", h.goBack)
	h.step("a rollback gives Flux to the operator again", func(w *world) {
		backups := must(filepath.Glob(filepath.Join(w.home, ".cache/fluxstrap/backups/*")))(w)
		w.run("install", "--rollback-to", backups[len(backups)-1]).refused("flux.rollback", "--force")
		w.run(append(h.handOver(), "--rollback-to", backups[len(backups)-1])...).ok()
		w.expect(w.files()[folder+"gotk-components.yaml"] == "", "Flux's files to be gone")
		w.expectIntact(h.kept)
		w.commit(nil, path+"/flux-instance.yaml")
		w.sync()
		h.takeBack(w).ok()
	})
	h.step("the operator prunes the CRDs of a controller that is dropped, as check says", func(w *world) {
		w.describeInstance(sameSettings)
		w.run(h.handOver()...).ok()
		r := readerIn(w)
		r.shell("git clone -q https://github.com/acme/fleet.git clone && fluxstrap check clone --version 2.10.0").says("no known change")
		r.shell("cd clone && sed -i 's/, helm-controller//' " +
			path + "/instance.yaml && fluxstrap check --base HEAD").exits(3).says("helmreleases.helm.toolkit.fluxcd.io may be pruned")
		w.edit(path+"/instance.yaml", ", helm-controller", "")
		w.request(source(fluxNS))
		w.await("the CRD to go", func() bool { return w.get(crd("helmreleases.helm.toolkit.fluxcd.io")) == nil })
	})
}

func TestAHandoverKilledAtAnyWrite(t *testing.T) {
	onlyInLongRun(t, "it needs a cluster with the operator for each write")
	t.Parallel()
	const beyondTheLast = 24
	for _, nth := range upTo(beyondTheLast) {
		t.Run(fmt.Sprint(nth), func(t *testing.T) {
			h := newHandoverWorld(t)
			h.describeInstance(sameSettings)
			killed := h.signalAt(h.command(binary, h.handOver()...), os.Kill, atWrite(nth))
			killed.want(nth < beyondTheLast || killed.code == 0, "the matrix to reach past the last write")
			t.Logf("exit %d after %d writes", killed.code, len(killed.hostWrites)+len(killed.clusterWrites))
			h.expireLeases()
			h.run(h.handOver()...).ok()
			h.expectHandedOver(h.world)
		})
	}
}
