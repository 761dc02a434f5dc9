package e2e

import (
	"io"
	"log"
	"maps"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// unharmed wants a probe of the kind, and the user's branch and sync as they were.
func (w *world) unharmed(kind, reason string, args ...string) {
	w.Helper()
	head := w.head()
	w.run(append([]string{"verify"}, args...)...).probed(kind, reason)
	w.expect(kind == "commit" || head == w.head(), "no commit on the user's branch")
	w.tidy()
	status, message := w.readyCondition(kustomization(fluxNS))
	w.expect(status == "True", "a working root, but: %s", message)
}

// configure replaces the user's patches, and waits for them to apply.
func (w *world) configure(kustomization files) {
	w.Helper()
	w.commit(kustomization)
	w.sync()
}

func TestTheCommitProbe(t *testing.T) {
	w := newWorld(t).installed()
	w.try("it needs a token, and says so", func(w *world) {
		w.with("GITHUB_TOKEN=").run("verify").refused("probe.safe", "--probe passive")
		w.withToken(fineGrained(githost.Read, githost.None)).run("verify").refused("probe.safe", "--probe passive")
		w.with("GITHUB_TOKEN=").run("verify", "--probe", "passive").probed("passive")
		w.expect(len(w.host.Requests()) == 0, "no request to the host")
	})
	w.try("it needs permissions in Flux's namespace only", func(w *world) {
		tenant := w.as("tenant", bind("RoleBinding", fluxNS, "cluster-admin"))
		tenant.unharmed("commit", "real commits")
		tenant.unharmed("branch", "--probe", "--probe", "branch")
		w.as("viewer", clusterRole("read", "get, list, watch")+bind("RoleBinding", fluxNS, "read")).run("verify").refused("cluster.rights", "patch gitrepositories")
	})
	w.try("the user's build may rename it, and a list in brackets stays as it was", func(w *world) {
		w.configure(files{folder + "kustomization.yaml": "resources: [ gotk-components.yaml,   gotk-sync.yaml ]\npatches:\n  - target: {kind: ConfigMap}\n    patch: '[" + set("/metadata/name", `"renamed"`) + "]'\n"})
		before := w.files()
		w.unharmed("commit", "real commits")
		w.expect(maps.Equal(before, w.files()), "every byte as before")
	})
	w.try("with pruning off fluxstrap deletes it", func(w *world) {
		w.configure(patched("Kustomization", fluxNS, set("/spec/prune", "false")))
		w.unharmed("commit", "deleted the probe itself")
		w.configure(fluxKustomization("commonAnnotations: {kustomize.toolkit.fluxcd.io/prune: disabled}\n"))
		w.unharmed("commit", "deleted the probe itself")
	})
	w.step("--no-reconcile waits for the interval", func(w *world) {
		w.configure(patched("GitRepository", fluxNS, set("/spec/interval", `"2s"`)))
		r := w.run("verify", "--no-reconcile").probed("commit")
		r.want(!slices.ContainsFunc(r.clusterWrites, func(write traffic.Request) bool { return !strings.Contains(write.Path, "/leases") }), "no request to reconcile")
		w.configure(fluxKustomization(""))
	})
	w.try("two at once both pass", func(w *world) {
		other := w.command(binary, "verify")
		w.check(other.Start())
		w.run("verify").ok()
		w.check(other.Wait())
		w.tidy()
	})
	w.try("an interrupt removes it", func(w *world) {
		before := w.files()
		w.signalAt(w.command(binary, "verify", "-o", "json"), os.Interrupt, atPush(1)).exits(130).says("Interrupted", "removal")
		w.expect(maps.Equal(before, w.files()), "the tree as before")
	})
	w.step("what a killed one left goes with the next", func(w *world) {
		before := w.files()
		w.signalAt(w.command(binary, "verify"), os.Kill, atPush(1))
		w.sync()
		w.run("verify").ok().says("waiting for another run") // this waits for the Lease to expire
		w.expect(maps.Equal(before, w.files()), "the tree as before")
		w.signalAt(w.command(binary, "verify", "--probe", "branch"), os.Kill, func(_ int, write traffic.Request) bool { return strings.HasSuffix(write.Path, "/kustomizations") })
		w.expireLeases()
		w.unharmed("commit", "real commits")
	})
	w.step("a policy that denies the ConfigMap is refused", func(w *world) {
		w.apply(denyPolicy("owners", "", "configmaps", "object.metadata.name.startsWith('app')"))
		w.awaitAdmission(true, configMap("x"))
		w.run("verify").refused("probe.safe", "house rules", "--probe passive")
		w.remove(policyBinding("owners"))
		w.awaitAdmission(false, configMap("x"))
	})
	w.step("a root that waits for an unhealthy object is named at once", func(w *world) {
		w.commit(patched("Kustomization", fluxNS, set("/spec/wait", "true")+", "+set("/spec/timeout", `"30s"`)))
		w.commit(files{path + "/stuck.yaml": pendingDeployment("stuck")})
		w.request(source(fluxNS))
		w.await("the root to wait", func() bool {
			return w.field(kustomization(fluxNS), "spec.wait") == "true" && strings.Contains(w.field(kustomization(fluxNS), "status.inventory"), "stuck")
		})
		w.run("verify", "--timeout", "1s").says("waits for Deployment/default/stuck").
			named("sync.health", "Deployment/default/stuck", "within 1s").wroteNothing()
	})
	stuck := ref{"apps/v1", "Deployment", "default", "stuck"}
	w.step("an object that has failed ends the wait", func(w *world) {
		w.patch(stuck, `{"spec": {"progressDeadlineSeconds": 1}}`)
		w.run("verify").named("sync.health", "has failed", "Deployment/default/stuck").wroteNothing()
	})
	w.step("a rollout that finishes is waited for", func(w *world) {
		w.patch(stuck, `{"spec": {"progressDeadlineSeconds": 600, "template": {"metadata": {"labels": {"c": "d"}}}}}`)
		w.onProgress = func(line string) {
			if strings.Contains(line, "waits for Deployment/default/stuck") {
				w.patch(stuck, `{"spec": {"replicas": 0}}`)
			}
		}
		w.run("verify", "--probe", "passive").ok().says("waits for Deployment/default/stuck")
	})
}

func TestWhereACommitWouldDoHarm(t *testing.T) {
	w := newWorld(t).installed()
	w.try("a chart that follows every revision", func(w *world) {
		chart := ref{"source.toolkit.fluxcd.io/v1", "HelmChart", fluxNS, "web"}
		w.apply(manifest(chart, "spec: {interval: 1h, chart: ./web, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: flux-system}}"))
		w.run("verify", "--probe", "commit").refused("probe.safe", "HelmChart web", "--probe branch")
		w.unharmed("branch", "reconcileStrategy")
		w.remove(chart)
	})
	w.try("an ignore rule that lets in only the known files", func(w *world) {
		w.configure(files{".sourceignore": folder + "*\n!" + folder + "gotk-*\n!" + folder + "kustomization.yaml\n"})
		w.unharmed("branch", "would not build")
		w.commit(nil, ".sourceignore")
	})
	w.step("lockdown, under which only the root's service account may act", func(w *world) {
		w.configure(patched(
			"Deployment", "kustomize-controller", set("/spec/template/spec/containers/0/args/-", `"--default-service-account=default"`),
			"Kustomization", fluxNS, set("/spec/serviceAccountName", `"kustomize-controller"`)))
		w.run("install").ok()
		w.unharmed("branch", "--probe", "--probe", "branch")
		w.unharmed("commit", "real commits")
	})
	w.step("a source that verifies signatures", func(w *world) {
		ring, public := w.gpgKey("ring.gpg")
		stranger, _ := w.gpgKey("stranger.gpg")
		w.apply(manifest(secret("signers"), "stringData: {fleet.asc: "+strconv.Quote(public)+"}"))
		w.run("verify", "--gpg-key-ring", ring).probed("commit") // leaves a signed head
		// Applied under a name of its own, this outlives the root's next apply.
		w.apply(manifest(source(fluxNS), "spec: {verify: {mode: HEAD, secretRef: {name: signers}}}"))

		w.run("verify", "--probe", "commit").refused("probe.safe", "signatures")
		w.unharmed("branch", "signatures", "--gpg-key-ring", stranger)
		w.unharmed("commit", "real commits", "--gpg-key-ring", ring)
		w.run("install").unchanged()
		w.run("install", "--size", "small").refused("sync.follows", "--gpg-key-ring")
		w.run("install", "--size", "small", "--gpg-key-ring", ring, "--verify=false").ok()
		w.expect(w.log()[0].Signature != "", "a signed commit")
		w.patch(source(fluxNS), `{"spec":{"verify":null}}`)
	})
	w.step("a source that follows a tag beside its branch", func(w *world) {
		w.edit(folder+"gotk-sync.yaml", "    branch: main\n", "    branch: main\n    tag: v1\n")
		w.check(w.repo.Tag(w.Context(), "v1", "main"))
		w.sync()
		w.unharmed("branch", "tag v1")
		w.run("install").unchanged()
		w.run("install", "--size", "default").refused("sync.follows", "tag v1")

		w.edit(folder+"gotk-sync.yaml", "    tag: v1\n", "")
		w.patch(source(fluxNS), `{"spec":{"ref":{"tag":null}}}`)
		w.sync()
	})
	w.try("a protected branch", func(w *world) {
		w.check(w.repo.Protect(w.Context(), "main", githost.ClassicProtection))
		w.run("verify", "--probe", "commit").refused("probe.safe", "protected")
		w.unharmed("branch", "protected")
		w.withToken(githost.Grant{Scopes: []string{"repo"}, Role: githost.Writer}).unharmed("branch", "protected")
		w.syncs()
	})
	w.step("a stalled root fails the branch probe too", func(w *world) {
		w.commit(files{path + "/widget.yaml": manifest(widget(), "")})
		w.run("verify").named("sync.apply", "Widget")
		w.tidy()
	})
}

func TestAnOCIRootTakesThePassiveProbe(t *testing.T) {
	w := newWorld(t)
	url := "oci://" + w.registry() + "/fleet"
	w.write("artifact/app.yaml", configMap("app"))
	w.exec(w.command(shared.Tools.Flux, "push", "artifact", url+":latest", "--path=artifact", "--source=lab", "--revision=main@sha1:0", "--insecure-registry"), nil).ok()
	w.apply(w.exec(w.command(shared.Tools.Flux, "install", "--export", twoControllers), nil).ok().stdout +
		manifest(ref{"source.toolkit.fluxcd.io/v1", "OCIRepository", fluxNS, fluxNS}, "spec: {interval: 1h, insecure: true, url: "+url+"}") +
		strings.Replace(child(fluxNS, ""), "GitRepository", "OCIRepository", 1))
	w.awaitReady(kustomization(fluxNS), "True")

	w.run("verify").probed("passive", "OCIRepository")
	w.run("verify", "--probe", "commit").refused("probe.safe", "--probe passive")
	w.install().refused("sync.target", "OCIRepository")
	w.run("doctor").ok().finds("pass", "sync.apply")
}

// registry serves an OCI registry on loopback, and returns its address.
func (w *world) registry() string {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	w.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
