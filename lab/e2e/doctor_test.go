package e2e

import (
	"compress/gzip"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/githost"
)

func TestBeyondTheRoot(t *testing.T) {
	w := newWorld(t)
	w.commit(files{
		path + "/tree.yaml": child("infra", "infra") + child("config", "config", "dependsOn: [{name: infra}]") + child("apps", "apps", "dependsOn: [{name: config}]"),
		"infra/widget.yaml": manifest(widget(), ""), "config/c.yaml": configMap("c"), "apps/a.yaml": configMap("a"),
	})
	w.step("install points at the first broken Kustomization, as a warning", func(w *world) {
		r := w.install("--auth", "token").ok().finds("warn", "sync.tree", "flux-system/infra fails", "holds up 2 more", "Widget")
		r.want(r.Tree[0].Name == "flux-system/infra" && r.Tree[0].Dependents[0].Dependents[0].Health == "waiting", "the cause first, and the others under it")
		r.want(strings.Count(r.stdout, `"sync.tree"`) == 1, "no finding for those that only wait")
		w.text("doctor").ok().says("✗ Kustomization flux-system/infra", "  · Kustomization flux-system/apps  waits")
	})
	w.step("--all fails on it, and passes once it is fixed", func(w *world) {
		w.run("doctor", "--all").exits(4).wroteNothing().finds("fail", "sync.tree", "infra/widget.yaml", "dependsOn")
		w.run("verify", "--probe", "passive", "--all").early("sync.tree", "flux-system/infra")
		w.commit(files{"infra/crd.yaml": widgetCRD()})
		w.run("install", "--all").ok()
		w.expect(w.get(workload("a")) != nil, "the last application to be there already")
	})
	w.step("--all waits for HelmReleases too", func(w *world) {
		// The lab runs no helm-controller, so the test writes its status.
		w.apply(webRelease())
		status := func(conditions string) {
			patch := client.RawPatch("application/merge-patch+json", []byte(`{"status":{"conditions":[`+conditions+`]}}`))
			w.check(w.cluster.Client.Status().Patch(w.Context(), helmRelease().object(), patch))
		}
		const rest = `"reason":"InstallFailed","message":"chart hook failed","observedGeneration":1,"lastTransitionTime":"2026-01-01T00:00:00Z"}`
		w.run("verify", "--probe", "passive", "--all", "--timeout", "10s").named("sync.timeout", "flux-system/web")
		status(`{"type":"Ready","status":"False",` + rest + `,{"type":"Stalled","status":"True",` + rest)
		w.run("verify", "--probe", "passive", "--all").early("sync.tree", "HelmRelease flux-system/web", "chart hook failed")
		status(`{"type":"Ready","status":"True",` + rest)
		w.run("verify", "--probe", "passive", "--all").ok()
	})

	w.try("doctor says what it could not see", func(w *world) {
		w.run("doctor").ok().wroteNothing().finds("pass", "credential.usable").finds("pass", "flux.drift").finds("pass", "capacity.fit")
		viewer := w.as("viewer", bind("ClusterRoleBinding", "", "view"))
		viewer.run("doctor").ok().finds("unknown", "credential.usable").finds("unknown", "capacity.fit").finds("pass", "sync.apply")
		viewer.with("GITHUB_TOKEN=").run("doctor").ok().wroteNothing().finds("unknown", "token.valid").finds("unknown", "flux.drift").finds("pass", "controller.running")
	})
	w.try("doctor sees drift, and a token about to expire", func(w *world) {
		expires := time.Now().AddDate(0, 0, 5)
		w.setSecret("password", w.host.NewToken(githost.Grant{Scopes: []string{"repo"}, Expires: expires}))
		w.patch(controller("helm-controller"), `{"spec":{"template":{"spec":{"terminationGracePeriodSeconds":1}}}}`)
		w.commit(files{"README.md": "# later\n"})
		w.run("doctor").ok().finds("warn", "flux.drift", "helm-controller").finds("warn", "token.expiry", expires.UTC().Format(time.DateOnly)).finds("warn", "sync.fetch", "the branch is at")
	})
	w.step("the bundle holds the evidence and no secret", func(w *world) {
		planted := []string{"planted-variable", "planted-substitution", "planted-password", w.host.Token}
		w.commit(patched("Deployment", "helm-controller", set("/spec/template/spec/containers/0/env/-", `{"name": "KEY", "value": "`+planted[0]+`"}`)))
		w.apply(child("extra", "apps", "suspend: true", "postBuild: {substitute: {key: "+planted[1]+"}}") +
			manifest(source("extra"), "spec: {interval: 1h, suspend: true, url: 'https://me:"+planted[2]+"@git.example.com/a/b'}"))
		w.sync()
		w.run("doctor", "--bundle", "bundle.tar.gz").ok().wroteNothing()
		bundle := string(must(io.ReadAll(must(gzip.NewReader(strings.NewReader(w.read("bundle.tar.gz"))))(w)))(w))
		w.expect(containsAll(bundle, []string{"doctor.yaml", "logs/source-controller", "stored artifact", "name: KEY", "git.example.com"}), "findings, logs and objects")
		w.expect(!slices.ContainsFunc(planted, func(s string) bool { return strings.Contains(bundle, s) }), "no secret")
	})
}

func TestADependencyCycle(t *testing.T) {
	w := newWorld(t).installed()
	cycle := child("one", "one", "dependsOn: [{name: two}]") + child("two", "two", "dependsOn: [{name: one}]")
	w.commit(files{path + "/tree.yaml": cycle, "one/a.yaml": configMap("a"), "two/b.yaml": configMap("b")})
	w.sync()
	w.await("both to wait", func() bool {
		one, _ := w.readyCondition(kustomization("one"))
		two, _ := w.readyCondition(kustomization("two"))
		return one == "False" && two == "False"
	})
	w.run("doctor").ok().finds("warn", "build.cycle", "one → two → one", path+"/tree.yaml")
	w.run("doctor", "--all").exits(4).finds("fail", "sync.tree", "dependency cycle", "spec.dependsOn")
	// The cycle keeps the root Kustomization from reacting to the probe's commit.
	w.run("verify").probed("commit")
}
