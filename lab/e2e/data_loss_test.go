package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/charts"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

const smallClaim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"

func claim(name string) ref { return ref{"v1", "PersistentVolumeClaim", "default", name} }

// storeFiles is a Helm release whose chart has a claim.
func storeFiles(chartName string) files {
	chart := charts.Chart{
		Name: chartName, Version: "1.0.0", Files: files{"templates/claim.yaml": manifest(claim("store"), smallClaim)},
	}
	all := chart.In("charts/store")
	all[path+"/store.yaml"] = manifest(helmRelease(), `spec:
  interval: 1h
  install: {disableWait: true}
  upgrade: {disableWait: true}
  chart: {spec: {chart: ./charts/store, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: flux-system}}}`)
	return all
}

var trailerLine = regexp.MustCompile(`Fluxstrap-Allow-Delete: \S+`)

func TestNoDataIsLostWithoutApproval(t *testing.T) {
	t.Parallel()
	w := startWorld(t, cluster.Options{HelmController: true})
	content := storeFiles("store")
	content[path+"/old.yaml"] = manifest(claim("old"), smallClaim)
	// A description in Flux's own CRDs has the variable `var`, and the lab's controller substitutes strictly.
	settings := manifest(ref{"v1", "ConfigMap", fluxNS, "settings"}, "data: {var: lab}")
	content[path+"/settings.yaml"] = settings
	maps.Copy(content, patched("Kustomization", fluxNS,
		set("/spec/postBuild", `{"substituteFrom": [{"kind": "ConfigMap", "name": "settings"}]}`)))
	w.commit(content)
	options := []string{"--components", "source-controller,kustomize-controller,helm-controller", "--verify=false"}

	w.step("a root Kustomization that needs its own ConfigMap is refused", func(w *world) {
		w.install(options...).refused("start.deadlock", "ConfigMap flux-system/settings", "kubectl")
		w.install(append(options, "--dry-run", "--allow", "start.deadlock")...).ok()
		w.apply(manifest(namespace(fluxNS), "") + settings)
		w.install(options...).ok()
		w.awaitObjects(claim("old"), claim("store"))
		w.awaitReady(helmRelease(), "True")
	})
	w.try("a repair that would release the deletion of a claim is refused", func(w *world) {
		w.revokeKeys()
		w.commit(nil, path+"/old.yaml")
		w.run("install", "--verify=false").refused("plan.deletes", claim("old").String(), "--allow plan.deletes")
		w.run("rotate", "--yes").refused("plan.deletes", claim("old").String())
		w.expect(w.get(claim("old")) != nil, "the claim to stay")
		w.run("install", "--verify=false", "--allow", "plan.deletes").ok()
		w.await("Flux to delete the claim", func() bool { return w.get(claim("old")) == nil })
	})
	w.try("check fails for a new chart name until a commit approves it", func(w *world) {
		r := readerIn(w)
		r.shell("git clone -q https://github.com/acme/fleet.git clone && cd clone && git switch -c change").ok()
		r.shell("sed -i s/1.0.0/1.0.1/ charts/store/Chart.yaml && fluxstrap check --strict --base origin/HEAD --allow start.deadlock").ok()

		const check = "fluxstrap check --base origin/HEAD --allow start.deadlock"
		refusal := r.shell("sed -i 's/name: store/name: fork/' charts/store/Chart.yaml && " + check).exits(3)
		refusal.says("its release is uninstalled, because its chart changes from store to fork")
		t.Log(refusal.stdout)
		trailers := strings.Join(trailerLine.FindAllString(refusal.stdout, -1), "\n")
		r.shell("git commit -qam 'Fork the chart' -m '" + trailers + "' && " + check + " --strict").ok()

		before := w.uid(claim("store"))
		r.shell("git push -q origin HEAD:" + w.branch() + " && git fetch -q").ok()
		w.sync()
		w.await("helm-controller to delete the claim", func() bool {
			now := w.get(claim("store"))
			return now == nil || string(now.GetUID()) != before
		})

		// The approval is now in the base, so it does not count again.
		r.shell("sed -i 's/name: fork/name: other/' charts/store/Chart.yaml && " + check).exits(3)
	})
}

func TestAnUpgradeThatWouldCauseDamageIsRefused(t *testing.T) {
	w := newOldWorld(t, "v2.3.0")
	upgrade := []string{"install", "--version", "latest", "--verify=false"}
	w.try("a patch that Flux ignores", func(w *world) {
		w.run(upgrade...).refused("flux.upgrade", "patchesStrategicMerge", "--allow flux.upgrade")
	})
	w.try("a tenant's object at a removed version", func(w *world) {
		// The tenant reads another repository. It is suspended, so that its inventory stays as it is written here.
		w.apply(strings.Replace(child("tenant", "tenant", "suspend: true"), "name: flux-system}", "name: tenant}", 2))
		w.setStatus(kustomization("tenant"), `{"status":{"inventory":{"entries":[`+
			`{"id":"flux-system_tenant_source.toolkit.fluxcd.io_HelmRepository","v":"v1beta2"}]}}}`)
		w.apply(manifest(ref{"source.toolkit.fluxcd.io/v1beta2", "HelmRepository", fluxNS, "tenant"},
			"spec: {suspend: true, url: 'https://127.0.0.1'}"))
		w.run(upgrade...).refused("flux.upgrade", "HelmRepository/flux-system/tenant", "would stop syncing")
		w.run(append(upgrade, "--dry-run", "--allow", "flux.upgrade")...).ok()
	})
}

func TestAMoveRevokesWhatTheOldRepositoryHas(t *testing.T) {
	w := newWorld(t)
	w.configured("profile: minimal\ncomponentsExtra: [notification-controller]\nwebhook: {url: 'https://flux.example.com'}", "--verify=false").ok()
	next := *w
	next.repo = must(w.host.CreateRepo(w.Context(), githost.RepoOptions{Name: "platform", Files: w.files()}))(w)
	hooks := func(w *world) int { return len(w.repo.Hooks()) }
	w.expect(len(w.keys()) == 1 && hooks(w) == 1, "a key and a webhook")

	r := next.install("--allow", "sync.target", "--verify=false").ok().
		plans("delete", "deploy key", w.repo.FullName()).plans("delete", "webhook", w.repo.FullName())
	r.want(r.Plan.Kind == "move", "a move").lacks("warn", "plan.leftover")
	w.expect(len(w.keys()) == 0 && hooks(w) == 0, "nothing in the old repository")
	w.expect(len(next.keys()) == 1 && hooks(&next) == 1, "a key and a webhook in the new one")
	next.syncs()
}

func TestAMoveLeavesAKeyThatMayStillBeNeeded(t *testing.T) {
	w := newWorld(t).installed()
	moveTo := func(name string, more files) {
		next, content := *w, w.files()
		maps.Copy(content, more)
		next.repo = must(w.host.CreateRepo(w.Context(), githost.RepoOptions{Name: name, Files: content}))(w)
		r := next.install("--allow", "sync.target", "--dry-run").ok().finds("warn", "plan.leftover", "stays valid")
		r.want(!strings.Contains(fmt.Sprint(r.Plan.Forge), "delete"), "no key to be deleted")
	}
	moveTo("gradual", files{path + "/old.yaml": manifest(source("old"),
		"spec: {interval: 1h, secretRef: {name: flux-system}, url: '"+w.field(source(fluxNS), "spec.url")+"'}")})

	key := w.keys()[0]
	w.revokeKeys()
	key.Title = "all clusters"
	must(w.repo.AddKey(w.Context(), key))(w)
	moveTo("shared", nil)
}
