package e2e

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
	labrelease "github.com/fluxstrap/fluxstrap/lab/release"
)

const imageControllers = "--components-extra=image-reflector-controller,image-automation-controller"

func TestAdoptingWhatTheFluxCLIInstalled(t *testing.T) {
	w := newWorld(t).with("FLUXSTRAP_VERSION=")
	w.fluxBootstrap(imageControllers, "--toleration-keys=dedicated", "--interval=2m", "--log-level=debug").ok()
	app := w.uid(workload("app"))

	w.try("a bare install, or one with a flag left out, changes nothing", func(w *world) {
		w.run("install").unchanged()
		w.install("--components=source-controller,kustomize-controller,helm-controller,notification-controller", "--dry-run", "--exit-code").ok()
	})
	w.try("init describes it, and that config changes nothing", func(w *world) {
		w.run("init").ok().wroteNothing()
		config := w.read("fluxstrap.yaml")
		w.expect(containsAll(config, []string{"profile: full", "version: v2.8.8", "interval: 2m", "- dedicated", "context: lab", "path: " + path}), "the install in:\n%s", config)
		w.run("install", "-f", "fluxstrap.yaml").unchanged()
		w.run("init").exits(2).says("exists")
		w.write("fluxstrap.yaml", "")
	})
	w.try("verify works on it", func(w *world) {
		before := w.files()
		w.run("verify").probed("commit")
		w.expect(maps.Equal(before, w.files()), "the tree as before")
	})
	w.try("another repository, branch or path is refused", func(w *world) {
		other := must(w.host.CreateRepo(w.Context(), githost.RepoOptions{Name: "other"}))(w)
		w.run("install", "--repo", other.FullName()).refused("sync.target", w.repo.SSHURL(), other.FullName(), "ConfigMap/default/app")
		w.run("install", "--path", "clusters/other").refused("sync.target", "./"+path, "./clusters/other", "ConfigMap/default/app")
		w.run("verify", "--path", "clusters/other").refused("sync.target")
	})
	w.step("a suspended sync is not resumed", func(w *world) {
		for _, r := range []ref{kustomization(fluxNS), source(fluxNS)} {
			w.patch(r, `{"spec":{"suspend":true}}`)
			w.run("install").refused("sync.suspended", r.kind)
			w.run("verify").named("sync.suspended", r.kind)
			w.patch(r, `{"spec":{"suspend":null}}`)
		}
	})
	w.try("a config that names an older version than Git is refused by its line", func(w *world) {
		w.run("install", "-f", w.write("old.yaml", "# pinned\nversion: 2.8.3\n")).refused("flux.downgrade", "old.yaml:2", "v2.8.8 is installed")
	})
	w.try("a field that only the flux CLI set really goes", func(w *world) {
		w.run("install", "--toleration-keys=", "--verify=false").ok().plans("update", "source-controller", "tolerations", "the earlier installer set")
		w.expect(len(w.deployment("source-controller").Spec.Template.Spec.Tolerations) == 0, "no toleration")
	})
	w.step("a smaller profile is refused while its objects exist, and shrinks once they are gone", func(w *world) {
		w.apply(webRelease())
		w.run("install", "--profile", "minimal").refused("crd.in-use", "HelmRelease/flux-system/web")
		w.remove(helmRelease())
		w.run("install", "--profile", "minimal", "--verify=false").ok().plans("delete", "helmreleases")
		w.await("the CRD to go", func() bool { return w.get(crd("helmreleases.helm.toolkit.fluxcd.io")) == nil })
		w.expect(w.get(controller("helm-controller")) == nil && w.uid(workload("app")) == app, "no helm-controller, and the same workload")
	})
	w.step("image automation brings the reflector, and a write key only when it pushes", func(w *world) {
		w.run("install", "--components-extra", "image-automation-controller", "--verify=false").ok().finds("pass", "flux.profile", "added image-reflector")
		w.expect(w.keys()[0].ReadOnly, "the key to stay read-only")
		w.commit(files{path + "/images.yaml": imageAutomation()})
		w.run("install", "--verify=false").ok().finds("pass", "credential.keys", "write access", "ImageUpdateAutomation")
		w.expect(len(w.keys()) == 1 && !w.keys()[0].ReadOnly, "one key, which can write")
	})
	w.step("a move that is allowed leaves a working Flux", func(w *world) {
		w.commit(files{"clusters/next/app.yaml": configMap("app")})
		w.run("install", "--path", "clusters/next", "--allow", "sync.target").probed("commit").plans("prune", "ImageUpdateAutomation")
		w.expect(w.uid(workload("app")) == app && w.field(kustomization(fluxNS), "spec.path") == "./clusters/next", "the new path, and the same workload")
	})
}

func TestHandEditsAndUpgrades(t *testing.T) {
	w := newWorld(t).with("FLUXSTRAP_VERSION=")
	w.exec(w.bootstrapCommand(shared.Tools.OldFlux, twoControllers), nil).ok()
	app, components := w.uid(workload("app")), folder+"gotk-components.yaml"
	version := func(w *world) string {
		return w.deployment("kustomize-controller").Labels["app.kubernetes.io/version"]
	}

	w.step("SOPS, added to gotk-sync.yaml by hand, outlives its rewriting", func(w *world) {
		w.apply(manifest(secret("sops-age"), ""))
		w.edit(folder+"gotk-sync.yaml", "  prune: true\n", "  prune: true\n  decryption:\n    provider: sops\n    secretRef:\n      name: sops-age\n")
		w.sync()
		w.run("install").unchanged()
		w.run("install", "--interval", "30s", "--verify=false").ok().plans("create", "sync-patch.yaml")
		w.expect(w.field(kustomization(fluxNS), "spec.decryption.provider") == "sops" && w.field(source(fluxNS), "spec.interval") == "30s", "both settings")
	})
	w.step("an edit in gotk-components.yaml stays, and blocks a rewrite", func(w *world) {
		pristine := w.files()[components]
		w.edit(components, "memory: 1Gi", "memory: 3Gi")
		w.sync()
		w.run("install", "--dry-run", "--exit-code").ok()
		w.run("install", "--version", labrelease.Default).refused("flux.hand-edits", "+", "3Gi", "source-controller")
		w.commit(files{components: reformatted(w, pristine)})
		w.sync()
	})
	w.step("a formatter and an update bot are no hand edits", func(w *world) {
		w.run("install", "--log-level", "error", "--dry-run").ok()
		w.run("install", "--version", labrelease.Default, "--verify=false").ok()
		w.expect(version(w) == labrelease.Default && !strings.Contains(w.files()[components], ".99"), "2.8.8, with its own tags")
	})
	w.step("an upgrade that would break what works is refused", func(w *world) {
		w.commit(files{
			path + "/apps.yaml": child("apps", "apps", "postBuild: {substitute: {region: eu}}"),
			"apps/web.yaml":     manifest(workload("web"), "data: {where: '${region}-${zone}'}"),
		})
		w.sync()
		w.run("install", "--dry-run", "--exit-code").ok()
		w.run("install", "--version", labrelease.Next).refused("build.inputs", "zone", "flux-system/apps")
		w.commit(files{"apps/web.yaml": manifest(workload("web"), "data: {where: '${region}-${zone:=a}'}")})
	})
	w.step("stored versions are migrated first", func(w *world) {
		w.storeAtOldVersion("buckets", "Bucket", "{interval: 1h, bucketName: b, endpoint: 127.0.0.1, suspend: true}")
		old := manifest(ref{"source.toolkit.fluxcd.io/v1beta2", "Bucket", fluxNS, "in-git"}, "spec: {interval: 1h, bucketName: b, endpoint: 127.0.0.1, suspend: true}")
		w.commit(files{"apps/bucket.yaml": old})
		w.run("install", "--version", labrelease.Next, "--dry-run").ok().plans("update", "apps/bucket.yaml", "+apiVersion")
		w.commit(nil, "apps/bucket.yaml")

		w.run("install", "--version", labrelease.Next).probed("commit").plans("migrate", "buckets")
		w.expect(w.field(crd("buckets.source.toolkit.fluxcd.io"), "status.storedVersions") == "[v1]", "only v1 to be stored")
		w.expect(w.field(ref{"source.toolkit.fluxcd.io/v1", "Bucket", fluxNS, "old"}, "spec.bucketName") == "b", "the object to be readable")
		w.expect(version(w) == labrelease.Next && w.uid(workload("app")) == app, "2.9.5, and the same workload")
		w.expect(w.field(kustomization(fluxNS), "spec.decryption.provider") == "sops", "SOPS still")
	})
	w.step("a downgrade is not mistaken for a missed migration", func(w *world) {
		w.addVersion("buckets", "v2")
		r := w.run("install", "--version", labrelease.Default, "--allow", "flux.downgrade").refused("crd.stored-versions", "v2", "downgrade")
		r.want(!strings.Contains(r.stdout, "migrat"), "no advice to migrate")
	})
}

// reformatted is the file as a formatter and Renovate leave it.
func reformatted(w *world, content string) string {
	content = regexp.MustCompile(`(source-controller:v1\.\d+)\.\d+`).ReplaceAllString(content, "$1.99")
	var documents []string
	for _, document := range strings.Split(strings.ReplaceAll(content, "is the Schema for", "is the  Schema  for"), "\n---\n") {
		documents = append(documents, string(must(yaml.YAMLToJSON([]byte(document)))(w)))
	}
	return "# formatted\n---\n" + strings.Join(documents, "\n---\n") + "\n"
}

// addVersion makes a copy of a source CRD's v1 its storage version, as another release of Flux would have it.
func (w *world) addVersion(plural, name string) {
	w.Helper()
	definition := w.get(crd(plural + ".source.toolkit.fluxcd.io"))
	spec := definition.Object["spec"].(map[string]any)
	v1 := spec["versions"].([]any)[0].(map[string]any)
	added := maps.Clone(v1)
	added["name"], added["storage"], v1["storage"] = name, true, false
	spec["versions"] = []any{v1, added}
	w.check(w.cluster.Client.Update(w.Context(), definition))
}

// storeAtOldVersion leaves a CRD as an older Flux would have: storing v1, but with an object last written as v1beta2.
func (w *world) storeAtOldVersion(plural, kind, spec string) {
	w.Helper()
	w.addVersion(plural, "v1beta2")
	w.apply(manifest(ref{"source.toolkit.fluxcd.io/v1beta2", kind, fluxNS, "old"}, "spec: "+spec))
	definition := w.get(crd(plural + ".source.toolkit.fluxcd.io"))
	for _, version := range definition.Object["spec"].(map[string]any)["versions"].([]any) {
		version.(map[string]any)["storage"] = version.(map[string]any)["name"] == "v1"
	}
	w.check(w.cluster.Client.Update(w.Context(), definition))
}

func TestRestoreAndASecondCluster(t *testing.T) {
	first := newWorld(t).with("FLUXSTRAP_VERSION=")
	first.step("placeholders beside the user's patches, and a root that leaves Flux out", func(w *world) {
		own := patched("Deployment", "kustomize-controller", set("/spec/template/spec/containers/0/args/-", `"--concurrent=7"`))
		own[folder+"gotk-components.yaml"], own[folder+"gotk-sync.yaml"] = "# placeholder\n", ""
		own[path+"/kustomization.yaml"] = "# The cluster.\nresources:\n    - app.yaml # ours\n"
		w.commit(own)
		w.apply(manifest(namespace(fluxNS), "") + manifest(secret("unrelated"), ""))
		r := w.install("--profile", "minimal", "--size", "small", "--version", labrelease.Old, "--verify=false").ok()
		r.want(r.Plan.Kind == "install", "a namespace with only a Secret to be no install")
		w.expect(slices.Contains(w.container("kustomize-controller").Args, "--concurrent=7"), "the user's patch")
		w.expect(w.files()[path+"/kustomization.yaml"] == "# The cluster.\nresources:\n    - flux-system\n    - app.yaml # ours\n", "one line more in the root")
	})

	second := first.onCluster(cluster.Options{})
	second.step("a new cluster comes back as Git describes it, with a key of its own", func(w *world) {
		before := w.files()
		r := w.install().probed("commit")
		r.want(r.Plan.Kind == "restore" && len(r.Plan.Git) == 0 && maps.Equal(before, w.files()), "a restore that changes no file")
		w.expect(w.deployment("kustomize-controller").Labels["app.kubernetes.io/version"] == labrelease.Old && w.cpu("source-controller") == "25m" &&
			slices.Contains(w.container("kustomize-controller").Args, "--concurrent=7") && w.get(controller("helm-controller")) == nil, "Git's version, size, patch and controllers")
		w.expect(len(w.keys()) == 2, "a key for each cluster")
	})
	second.step("neither touches the other's key, or takes away its files", func(w *world) {
		w.run("doctor").ok().finds("warn", "credential.stale", first.uid(namespace("kube-system")), "gh repo deploy-key delete")
		w.run("rotate", "--verify=false").ok()
		w.run("uninstall", "--yes", "--remove-files").refused("uninstall.shared", first.uid(namespace("kube-system")))
		w.run("uninstall").exits(2).says("--yes").wroteNothing()
		w.run("uninstall", "--yes").ok()
		w.expect(len(w.keys()) == 1, "the first cluster's key to stay")
		first.commit(files{path + "/app.yaml": configMap("app") + configMap("later")})
		first.sync()
	})
	second.step("a fork is rewritten to follow itself", func(w *world) {
		original := w.repo
		w.repo = must(w.host.CreateRepo(w.Context(), githost.RepoOptions{Name: "fork", DefaultBranch: "trunk", Files: w.files()}))(w)
		w.install("--verify=false").ok().finds("warn", "sync.target", original.SSHURL(), "rewritten")
		w.expect(w.field(source(fluxNS), "spec.url") == w.repo.SSHURL() && w.field(source(fluxNS), "spec.ref.branch") == "trunk", "the fork")
	})
	second.try("one file real and the other not", func(w *world) {
		genuine := first.files()
		w = w.withFiles(files{folder + "gotk-components.yaml": genuine[folder+"gotk-components.yaml"], folder + "gotk-sync.yaml": "# later\n"})
		r := w.install("--dry-run", "--allow", "sync.target").ok().plans("update", "gotk-sync.yaml")
		r.want(!slices.ContainsFunc(r.Plan.Git, func(c change) bool { return strings.Contains(c.Subject, "gotk-components") }), "the real file to stay")
	})
	first.step("uninstall leaves every workload, and the files go only when asked", func(w *world) {
		w.commit(files{path + "/kustomization.yaml": "resources:\n  - flux-system\n  - app.yaml\n  - apps.yaml\n", path + "/apps.yaml": child("apps", "apps"), "apps/web.yaml": configMap("web")})
		w.sync()
		w.awaitReady(kustomization("apps"), "True")
		app, web := w.uid(workload("app")), w.uid(workload("web"))
		w.run("uninstall", "--dry-run").ok().wroteNothing().plans("delete", "deploy key").plans("forget", "Kustomization/flux-system/apps")
		w.run("uninstall", "--yes", "--remove-files").ok()
		w.expect(w.uid(workload("app")) == app && w.uid(workload("web")) == web && w.get(secret("unrelated")) != nil, "the workloads and the user's Secret")
		w.expect(len(w.keys()) == 0 && len(w.pods(fluxNS)) == 0 && w.get(secret(fluxNS)) == nil && w.get(crd("kustomizations.kustomize.toolkit.fluxcd.io")) == nil, "nothing of Flux")
		w.expect(w.files()[folder+"gotk-sync.yaml"] == "" && !strings.Contains(w.files()[path+"/kustomization.yaml"], "flux-system"), "no files")
		w.run("uninstall", "--yes").ok().wroteNothing()
	})
}
