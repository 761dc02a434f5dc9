package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
	labrelease "github.com/fluxstrap/fluxstrap/lab/release"
)

const (
	renderedPatch = `  postRenderers:
    - kustomize:
        # The release is labelled for the dashboard.
        patches:
          - patch: |
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: greeter, namespace: default, labels: {team: web}}
`
	oldRenderedPatch = `  postRenderers:
    - kustomize:
        # The release is labelled for the dashboard.
        patchesStrategicMerge:
          - apiVersion: v1
            kind: ConfigMap
            metadata: {name: greeter, namespace: default, labels: {team: web}}
`
)

// everyKind is a repository with a Helm release, and an idle object of each other kind that Flux 2.2 has.
func everyKind() files {
	idle := func(apiVersion, kind, spec string) string {
		return manifest(ref{strings.Replace(apiVersion, "/", ".toolkit.fluxcd.io/", 1), kind, fluxNS, "idle"},
			"spec: {"+spec+"}")
	}
	const (
		off  = "suspend: true, interval: 1h, "
		root = "{kind: GitRepository, name: flux-system}"
	)
	all := greeterFiles("hello")
	all[path+"/greeter.yaml"] += renderedPatch
	all[path+"/apps.yaml"] = child("apps", "apps")
	all["apps/shop.yaml"] = configMap("shop")
	all["apps/kinds.yaml"] = "# One of each.\n" +
		idle("source/v1", "OCIRepository", off+"url: 'oci://127.0.0.1/a'") +
		idle("source/v1", "Bucket", off+"bucketName: b, endpoint: 127.0.0.1") +
		idle("source/v1", "HelmRepository", off+"url: 'https://127.0.0.1'") +
		idle("source/v1", "HelmChart", off+"chart: a, sourceRef: "+root) +
		idle("notification/v1beta3", "Provider", "type: generic, address: 'https://127.0.0.1'") +
		idle("notification/v1beta3", "Alert", "providerRef: {name: idle}, eventSources: ["+root+"]") +
		idle("notification/v1", "Receiver", "type: generic, secretRef: {name: a}, resources: ["+root+"]") +
		idle("image/v1", "ImageRepository", off+"image: 127.0.0.1/a") +
		idle("image/v1", "ImagePolicy", "imageRepositoryRef: {name: idle}, policy: {semver: {range: 1.x}}") +
		idle("image/v1", "ImageUpdateAutomation", off+"sourceRef: "+root)
	return all
}

// withRemovedFields writes the files as one would have for the beta APIs.
func withRemovedFields(content string) string {
	content = strings.Replace(content, renderedPatch, oldRenderedPatch, 1)
	return strings.ReplaceAll(content, "  prune: true\n", "  prune: true\n  validation: client\n")
}

// oldWorld is a cluster with an old Flux, and what an upgrade must leave as it is.
type oldWorld struct {
	*world
	version string
	// modern is the repository as it was before it was made old, and as the upgrade must leave it.
	modern    files
	workloads map[ref]string
	objects   map[string]string
}

func newOldWorld(t *testing.T, version string) *oldWorld {
	t.Helper()
	return newOldWorldOn(t, version, cluster.Options{HelmController: true})
}

func newOldWorldOn(t *testing.T, version string, options cluster.Options) *oldWorld {
	t.Helper()
	t.Parallel()
	w := (&world{TB: t}).onCluster(options).withFiles(everyKind()).withPublishedReleases()
	controllers := strings.Join(flux.Without(flux.Components(), []string{flux.SourceWatcher}), ",")
	w.install("--components", controllers, "--verify=false").ok()
	w.awaitGreeting("hello")
	w.awaitReady(kustomization("apps"), "True")
	old := &oldWorld{world: w, version: version, modern: w.files()}
	old.workloads = w.uidsOf(workload("app"), workload("shop"), workload("greeter"), controller(flux.Source),
		secret("sh.helm.release.v1.web.v1"))
	w.age(version, withRemovedFields)

	// Something other than this repository has created this one.
	outside := manifest(ref{helmRelease().apiVersion, "HelmRelease", fluxNS, "outside"}, `spec:
  suspend: true
  interval: 1h
  chart: {spec: {chart: a, valuesFile: a.yaml, sourceRef: {kind: GitRepository, name: flux-system}}}`)
	w.apply(atVersionsOf(apisOf(storingOldest(w.componentsOf(version, flux.Helm))), outside))
	old.objects = w.fluxUIDs()
	return old
}

// upgradeTo returns the arguments of an upgrade. From Flux 2.3, the conversion revives the post-renderer's patch.
func (old *oldWorld) upgradeTo(version string, more ...string) []string {
	args := append([]string{"install", "--version", version}, more...)
	if !flux.Older(old.version, "v2.3.0") {
		args = append(args, "--allow", "flux.upgrade")
	}
	return args
}

func (w *world) fluxUIDs() map[string]string {
	uids := map[string]string{}
	objects, _ := w.fluxObjects()
	for _, o := range objects {
		uids[refTo(o).String()] = string(o.GetUID())
	}
	return uids
}

// upgraded checks the end of an upgrade, however it got there.
func (old *oldWorld) upgraded() {
	w := old.world
	w.Helper()
	now := w.files()
	for name, content := range old.modern {
		w.expect(now[name] == content, "%s to be as it was before it was made old, but it is:\n%.2000s", name, now[name])
	}
	uids := w.fluxUIDs()
	for name, uid := range old.objects {
		w.expect(uids[name] == uid, "%s to keep its UID", name)
	}
	objects, crds := w.fluxObjects()
	for _, o := range objects {
		for _, entry := range o.GetManagedFields() {
			w.expect(entry.APIVersion == o.GetAPIVersion(), "no entry for %s in %s", entry.APIVersion, refTo(o))
		}
	}
	for _, definition := range crds {
		versions := definition.Object["spec"].(map[string]any)["versions"].([]any)
		w.expect(len(versions) == 1, "only the new version in %s", definition.GetName())
	}
	if flux.Older(old.version, "v2.3.0") { // a later Flux had dropped the field already
		values := w.field(ref{helmRelease().apiVersion, "HelmRelease", fluxNS, "outside"}, "spec.chart.spec.valuesFiles")
		w.expect(values == "[a.yaml]", "valuesFile to be converted in the cluster, but saw %q", values)
	}
	w.expect(!strings.Contains(w.field(controller(flux.Helm), "metadata.annotations"), "fluxstrap"), "no mark to stay")

	w.edit(path+"/greeter.yaml", "greeting: hello", "greeting: upgraded")
	w.sync()
	w.awaitGreeting("upgraded")
	w.awaitReady(kustomization("apps"), "True")
	w.expect(w.field(workload("greeter"), "metadata.labels.team") == "web", "the post-renderer to work")
	w.expectIntact(old.workloads)
	w.run("install", "--dry-run", "--exit-code").ok()
}

func TestUpgradeInOneRun(t *testing.T) {
	t.Parallel()
	for _, version := range scaled([]string{"v2.2.3"}, []string{flux0, "v2.2.3", "v2.3.0", "v2.5.1", "v2.6.4", "v2.7.5"}) {
		t.Run(version, func(t *testing.T) {
			w := newOldWorld(t, version)
			if version == "v2.2.3" {
				w.run("doctor").finds("warn", "flux.version", "out of support").says("flux-system/web", `"flux": "v2.2.3"`)
			}
			if version == "v2.3.0" { // this Flux is dead
				w.stop(flux.Kustomize)
				w.remove(controller(flux.Source))
				delete(w.workloads, controller(flux.Source))
			}
			dry := w.run(w.upgradeTo("latest", "--dry-run")...).ok().wroteNothing()
			dry.plans("update", "apps.yaml", "-  validation: client", "removed spec.validation").
				plans("stop", flux.Helm).plans("migrate", "helmreleases").finds("warn", "flux.upgrade", "outside")
			if version == flux0 {
				dry.finds("warn", "flux.behaviour", "one `helm upgrade`", "web")
			}

			commits := len(w.log())
			backups := filepath.Join(w.home, "backups")
			r := w.text(w.upgradeTo(labrelease.Next, "--verify=false", "--backup-dir", backups)...).ok()
			t.Log(r.stderr, r.stdout)
			w.expect(len(w.log()) == commits+1, "one commit")
			saved := must(filepath.Glob(backups + "/*"))(w)
			r.want(len(saved) == 1, "one backup").says(saved[0])
			w.expect(len(w.parse(string(must(os.ReadFile(saved[0]))(w)))) == len(w.objects), "every object in the backup")
			w.upgraded()
		})
	}
}

func TestUpgradeKilledAtEveryWrite(t *testing.T) {
	onlyInLongRun(t, "it takes minutes for each release")
	t.Parallel()
	for _, version := range []string{flux0, "v2.2.3", "v2.3.0", "v2.5.1", "v2.6.4", "v2.7.5"} {
		t.Run(version, func(t *testing.T) {
			w := newOldWorld(t, version)
			w.killAtEveryWrite(w.upgradeTo(labrelease.Next, "--verify=false")...)
			w.upgraded()
		})
	}
}

func TestUpgradeByPullRequest(t *testing.T) {
	onlyInLongRun(t, "TestUpgradeInOneRun covers the main path")
	w := newOldWorld(t, "v2.5.1")
	upgrade := []string{"install", "--version", labrelease.Next, "--pull-request", "--verify=false"}
	r := w.run(upgrade...).exits(5).finds("warn", "sync.ahead-of-merge", "after the merge")
	r.want(len(r.clusterWrites) == 0, "no write in the cluster before the merge")
	w.check(w.repo.Merge(w.Context(), r.PullRequest.Number, githost.Squash))
	w.run("doctor").finds("warn", "flux.version", "v2.5.1 is running", labrelease.Next)
	w.run(upgrade...).ok()
	w.upgraded()
}

// The lab's controllers run on the CRDs of 2.7, and on no older ones.
func TestRebuildFromAnOldRepository(t *testing.T) {
	first := newWorld(t).withPublishedReleases()
	first.commit(files{path + "/apps.yaml": child("apps", "apps"), "apps/shop.yaml": configMap("shop")})
	describe := func(w *world, version string) {
		components := w.componentsOf(version, flux.Core()...)
		var text strings.Builder
		for _, o := range components {
			text.WriteString("---\n" + string(must(o.MarshalJSON())(w)))
		}
		old := withRemovedFields(atVersionsOf(apisOf(storingOldest(components)), child("apps", "apps")))
		w.commit(files{folder + "gotk-components.yaml": text.String(), path + "/apps.yaml": old})
	}
	first.try("a version that is out of support gets a plan and a warning", func(w *world) {
		describe(w, "v2.2.3")
		r := w.install("--dry-run").ok().finds("warn", "flux.version", "v2.2.3 is out of support")
		r.want(!slices.ContainsFunc(r.Plan.Git, func(c change) bool { return strings.Contains(c.Subject, "components") }),
			"the file to stay as it is")
	})
	first.step("0.x needs a version, and goes straight to it", func(w *world) {
		describe(w, flux0)
		w.install().refused("flux.version", "--version latest")
		w.install("--version", "2.7.5", "--verify=false").ok()
		w.awaitObjects(workload("shop"))
		w.expect(w.files()[path+"/apps.yaml"] == child("apps", "apps"), "the file to be converted")
	})
	first.step("the other commands work on an older 2.x", func(w *world) {
		w.run("doctor").ok()
		w.run("rotate").probed("commit")
		w.run("uninstall", "--yes").ok()
	})
	first.step("it is restored as Git describes it", func(w *world) {
		head := w.head()
		w.install("--verify=false").ok()
		w.expect(w.head() == head && strings.Contains(w.container(flux.Source).Image, ":v1.7."), "2.7.5, with no commit")
	})
}
