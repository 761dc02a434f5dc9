package e2e

import (
	"encoding/base64"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"filippo.io/age"
)

// Preflight reads each repository as Flux would. None is installed, so they share a cluster.
func TestRepositoriesAsPeopleKeepThem(t *testing.T) {
	w := newWorld(t)
	apps := func(content string, spec ...string) files {
		return files{path + "/apps.yaml": child("apps", "apps", spec...), "apps/app.yaml": content}
	}
	auto := func(w *world, want string) *result {
		r := w.install("--dry-run").ok()
		return r.want(slices.Contains(r.Plan.Components, want), "auto to include %s", want)
	}

	w.try("YAML that is not Kubernetes", func(w *world) {
		w = w.withFiles(files{path + "/values.yaml": "replicas: 3\n"})
		w.minimal().refused("build.root", path+"/values.yaml", ".sourceignore")
		w.commit(files{".sourceignore": "values.yaml\n"})
		w.passes()
	})
	w.try("a waiver does not carry a run that has no plan", func(w *world) {
		w.withFiles(files{folder + "gotk-sync.yaml": "{"}).minimal("--allow", "build.root").refused("build.root", "gotk-sync.yaml")
	})
	w.try("a custom resource before its CRD", func(w *world) {
		w = w.withFiles(files{path + "/widget.yaml": manifest(widget(), ""), path + "/crds.yaml": child("crds", "crds"), "crds/widget.yaml": widgetCRD()})
		w.minimal().refused("build.kinds", "Widget", path+"/widget.yaml", "dependsOn")
		w.commit(files{path + "/crds.yaml": widgetCRD()})
		w.passes()
	})
	w.try("fields that the schema rejects", func(w *world) {
		w = w.withFiles(files{path + "/apps.yaml": child("apps", "apps", "validation: client"), path + "/app.yaml": manifest(workload("app"), "data: {count: 1}")})
		w.minimal().refused("build.schema", path+"/apps.yaml", "validation").
			finds("fail", "build.schema", path+"/app.yaml", "count")
	})
	w.try("objects that the profile cannot serve, at any depth", func(w *world) {
		w = w.withFiles(apps(child("deep", "deep")))
		w.commit(files{"deep/web.yaml": webRelease(), "deep/images.yaml": imageAutomation()})
		w.minimal().refused("build.controllers", "helm-controller", "deep/web.yaml")
		auto(w, "image-reflector-controller").plans("create", "read-write deploy key").finds("pass", "flux.profile", "the repository needs image-automation")
	})
	w.try("a Flux object that no build lists", func(w *world) {
		w = w.withFiles(apps(configMap("web")))
		w.commit(files{"apps/kustomization.yaml": "resources: [app.yaml]\n", "apps/unused.yaml": webRelease()})
		w.passes()
		w.install("--profile", "full", "--dry-run").ok().plans("create", "read-only deploy key")
	})
	w.try("an ignore rule that hides Flux, and one that lets it back in", func(w *world) {
		w = w.withFiles(files{".sourceignore": "/*\n!/apps/\n"})
		w.minimal().refused("build.root", "ignore rule")
		w.commit(files{".sourceignore": "/*\n!/apps/\n!/clusters/\n"})
		w.passes().finds("pass", "build.root", "25 objects")
	})
	w.try("an ArtifactGenerator, and a child that reads its copy", func(w *world) {
		w = w.withFiles(files{
			path + "/generator.yaml": manifest(ref{"source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", fluxNS, "split"}, `spec:
  sources: [{alias: repo, kind: GitRepository, name: flux-system}]
  artifacts: [{name: apps, copy: [{from: "@repo/apps/**", to: "@artifact/"}]}]`),
			path + "/apps.yaml": strings.Replace(child("apps", ""), "GitRepository, name: flux-system", "ExternalArtifact, name: apps", 1),
			"apps/images.yaml":  imageAutomation(),
		})
		auto(w, "source-watcher").plans("create", "gotk-components.yaml", "ExternalArtifact=true", "image-automation-controller")
	})
	w.try("children that read other sources are unknown, and nothing is dropped for them", func(w *world) {
		w = w.withFiles(files{path + "/apps.yaml": strings.Replace(child("apps", ""), "GitRepository, name: flux-system", "OCIRepository, name: bundle", 1)})
		w.passes().finds("unknown", "build.child", "bundle")
	})
	w.try("variables as a name and a number", func(w *world) {
		web := manifest(ref{"apps/v1", "Deployment", "default", "'${name}'"}, "spec:\n  replicas: ${replicas}\n  selector: {matchLabels: {a: b}}\n  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}")
		w = w.withFiles(patched("Kustomization", fluxNS, set("/spec/postBuild", `{"substitute": {"name": "web", "replicas": "2"}}`)))
		w.commit(files{path + "/web.yaml": web})
		w.passes().finds("pass", "build.root", "26 objects")
	})
	w.try("a variable that nothing sets, as each version takes it", func(w *world) {
		w = w.withFiles(patched("Kustomization", fluxNS, set("/spec/postBuild", `{"substitute": {"a": "b"}}`)))
		w.commit(files{path + "/web.yaml": manifest(workload("web"), "data: {zone: 'eu${zone}'}")})
		w.passes()
		w.minimal("--version", "2.9.5").refused("build.root", "zone")
	})
	w.try("SOPS: in Flux's folder, on other kinds, and with no key", func(w *world) {
		key := must(age.GenerateX25519Identity())(w)
		sopsBlock := "sops: {mac: 'ENC[AES256_GCM,data:x,type:str]', version: 3.9.0, age: [{recipient: " + key.Recipient().String() + ", enc: x}]}"
		own := patched("Kustomization", fluxNS, set("/spec/decryption", `{"provider": "sops", "secretRef": {"name": "sops-age"}}`))
		own[folder+"kustomization.yaml"] = strings.Replace(own[folder+"kustomization.yaml"], "resources:\n", "resources:\n  - vars.yaml\n", 1)
		own[folder+"vars.yaml"] = manifest(secret("vars"), "stringData: {a: 'ENC[AES256_GCM,data:x,type:str]'}\n"+sopsBlock)
		own[path+"/app.yaml"] = manifest(workload("app"), "data: 'ENC[AES256_GCM,data:x,type:str]'\n"+sopsBlock)
		w = w.withFiles(own)
		w.minimal().refused("build.inputs", "sops-age")
		w.apply(manifest(namespace(fluxNS), "") + manifest(secret("sops-age"), "stringData: {age.agekey: "+key.String()+"}"))
		r := w.minimal("--dry-run").ok()
		r.want(!slices.ContainsFunc(r.Plan.Cluster, func(c change) bool { return strings.Contains(c.Subject, "/vars") }), "the encrypted Secret to be left to Flux")
	})
	w.try("a child's missing input, and a child that does not build, only warn", func(w *world) {
		w = w.withFiles(apps(configMap("web"), "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"))
		w.commit(files{path + "/broken.yaml": child("broken", "nowhere")})
		w.passes().finds("warn", "build.inputs", "settings").finds("warn", "build.child", "broken")
	})
	w.try("a remote base is not fetched", func(w *world) {
		var fetched atomic.Bool
		base := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Store(true) }))
		defer base.Close()
		w = w.withFiles(files{path + "/kustomization.yaml": "resources: [flux-system, " + base.URL + "/base.yaml]\npatches: [{path: app.yaml}]\n"})
		w.passes().finds("unknown", "build.root", base.URL).finds("pass", "capacity.fit")
		w.expect(!fetched.Load(), "no request")
	})
	w.try("an API version that this Flux does not serve", func(w *world) {
		old := strings.Replace(child("old", "apps"), "/v1\n", "/v1beta2\n", 1)
		w.withFiles(apps(old)).passes().finds("warn", "build.api-versions", "apps/app.yaml", "flux migrate -f")
		w.withFiles(files{path + "/old.yaml": old, "apps/app.yaml": configMap("web")}).minimal().refused("build.api-versions", path+"/old.yaml")
	})
	w.try("a patch that deletes a CRD which a controller watches", func(w *world) {
		w = w.withFiles(fluxKustomization("patches:\n  - patch: '{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: buckets.source.toolkit.fluxcd.io}, $patch: delete}'\n"))
		w.minimal().refused("crd.present", "buckets", "kustomize-controller")
	})
	w.try("a repository too large for source-controller's memory", func(w *world) {
		w = w.withFiles(patched("Deployment", "source-controller", set("/spec/template/spec/containers/0/resources/limits/memory", `"64Mi"`)))
		w.passes()
		w.commit(files{"blob.txt": noise(17 << 20)})
		w.passes().finds("warn", "repo.size", "64Mi", "--sparse-checkout").says("MiB so far")
	})
	w.try("others' text stays text", func(w *world) {
		w = w.withFiles(files{path + "/\x1b[2Jevil.yaml": "not: kubernetes\n"})
		r := w.text(w.target("preflight")...).exits(3).says("evil.yaml")
		r.want(!strings.Contains(r.stdout+r.stderr, "\x1b"), "no control code")
	})
}

// noise is text that compresses only by a quarter.
func noise(size int) string {
	random := make([]byte, size*3/4)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // it cannot fail
	return base64.StdEncoding.EncodeToString(random)
}
