package e2e

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
	labrelease "github.com/fluxstrap/fluxstrap/lab/release"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// configured installs from a config with the given text.
func (w *world) configured(config string, args ...string) *result {
	w.Helper()
	return w.install(append([]string{"-f", w.write("config.yaml", config)}, args...)...)
}

func (w *world) hasArgs(name string, args ...string) {
	w.Helper()
	have := w.container(name).Args
	w.expect(!slices.ContainsFunc(args, func(arg string) bool { return !slices.Contains(have, arg) }), "%s to have %v among %v", name, args, have)
}

func storageClass(name string) string {
	return manifest(ref{"storage.k8s.io/v1", "StorageClass", "", name}, "provisioner: kubernetes.io/no-provisioner") +
		manifest(ref{"v1", "PersistentVolume", "", name}, "spec: {storageClassName: "+name+", capacity: {storage: 10Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /unused}}")
}

func TestFromEdgeToProductionAndBack(t *testing.T) {
	dedicated := cluster.Node{
		Name: "dedicated", Labels: map[string]string{"role": "flux", "topology.kubernetes.io/zone": "a"},
		Taints: []corev1.Taint{{Key: "role", Value: "flux", Effect: corev1.TaintEffectNoSchedule}},
	}
	key := must(age.GenerateX25519Identity())(t)
	planted := []string{"SOPS_AGE_KEY=" + key.String(), "DB_PASSWORD=planted-password", "STATUS_TOKEN=planted-token", "SLACK_ADDRESS=https://chat.example.com/planted"}
	w := newWorld(t, cluster.Node{}, dedicated)
	edge, production := example(t, "edge.yaml"), example(t, "production.yaml")
	withVariables := w.with(planted...).with("REGION=eu")

	w.commit(fluxKustomization("# Ours.\npatches:\n  - target: {kind: Deployment}\n    patch: '[" + set("/spec/revisionHistoryLimit", "3") + "]'\n"))
	w.install("-f", edge).probed("commit")
	tree, source0, kustomize0 := w.files(), w.deployment("source-controller").Spec, w.deployment("kustomize-controller").Spec

	w.step("what production lacks is caught before the push", func(w *world) {
		w.install("-f", production).refused("capacity.storage", "fast").refused("input.variable", "DB_PASSWORD").refused("input.variable", "SOPS_AGE_KEY")
		w.apply(storageClass("fast"))
	})
	withVariables.step("production installs, and the controllers run on its arguments", func(w *world) {
		r := w.install("-f", production, "--verbose").probed("commit").says("DB_PASSWORD", "REGION", "SLACK_ADDRESS", "SOPS_AGE_KEY", "STATUS_TOKEN")
		r.says("applying the root Kustomization")
		for _, variable := range planted {
			_, value, _ := strings.Cut(variable, "=")
			r.want(!strings.Contains(r.stdout+r.stderr+fmt.Sprint(w.files()), value), "no secret in the output or in Git")
		}
		w.hasArgs("source-controller", "--concurrent=10", "--requeue-dependency=5s", "--helm-cache-max-size=10", "--watch-label-selector=!sharding.fluxcd.io/key")
		w.hasArgs("kustomize-controller-tenants", "--concurrent=30", "--concurrent-ssa=8", "--no-remote-bases=true", "--watch-label-selector=sharding.fluxcd.io/key=tenants")
		pod := w.deployment("kustomize-controller").Spec.Template.Spec
		w.expect(pod.Volumes[0].EmptyDir.Medium == "Memory" && pod.Containers[0].Resources.Limits.Memory().String() == "2Gi" && w.cpu("kustomize-controller") == "500m", "the resources")
		w.expect(w.field(ref{"v1", "PersistentVolumeClaim", fluxNS, "fluxstrap-artifacts"}, "status.phase") == "Bound", "the claim to be bound")
		w.expect(!slices.ContainsFunc(w.pods(fluxNS), func(p corev1.Pod) bool { return p.Spec.NodeName != "dedicated" && p.DeletionTimestamp == nil }), "every pod on the dedicated node")
		w.expect(strings.Contains(w.field(ref{"v1", "ServiceAccount", fluxNS, "source-controller"}, "metadata.annotations"), "role-arn"), "the raw patch")
		w.expect(w.field(kustomization(fluxNS), "spec.retryInterval") == "1m0s" && w.secretValue(secret("cluster-secrets"), "db_password") == "planted-password", "the sync options and the Secret")
	})
	w.try("the Receiver, the Alerts and the webhook", func(w *world) {
		token, hooks := w.secretValue(secret("fluxstrap-webhook"), "token"), w.repo.Hooks()
		url := fmt.Sprintf("https://flux.example.com/hook/%x", sha256.Sum256([]byte(token+"fluxstrap-webhook"+fluxNS)))
		w.expect(len(hooks) == 1 && hooks[0].Config.URL == url && hooks[0].Config.Secret == token && hooks[0].Config.ContentType == "json", "one hook, to the Receiver: %v", hooks)
		w.expect(w.field(ref{"notification.toolkit.fluxcd.io/v1", "Receiver", fluxNS, "fluxstrap-webhook"}, "spec.events") == "[ping push]", "the Receiver")
		w.expect(w.field(ref{"notification.toolkit.fluxcd.io/v1beta3", "Provider", fluxNS, "fluxstrap-commit-status"}, "spec.address")+".git" == w.repo.HTTPSURL(), "the status Provider")
		w.expect(w.field(ref{"notification.toolkit.fluxcd.io/v1beta3", "Alert", fluxNS, "fluxstrap-alerts"}, "spec.eventSeverity") == "error", "the Alert")
	})
	w.try("again, with no variables, with an empty config, and with the config that init writes, nothing changes", func(w *world) {
		w.install("-f", production).unchanged()
		w.run("install", "-f", w.write("empty.yaml", ""), "--dry-run", "--exit-code").ok()
		w.run("init", "described.yaml").ok()
		w.run("install", "-f", "described.yaml", "--dry-run", "--exit-code").ok()
	})
	w.step("an encrypted Secret arrives in clear, and lockdown stops a reference across namespaces", func(w *world) {
		intruder := strings.Replace(strings.Replace(child("intruder", "apps"), "namespace: flux-system", "namespace: default", 1), "name: flux-system}", "name: flux-system, namespace: flux-system}", 1)
		w.configure(files{path + "/sealed.yaml": w.encrypted(secret("sealed"), "hunter2", key.Recipient()), path + "/intruder.yaml": intruder, "apps/web.yaml": configMap("web")})
		w.expect(w.secretValue(secret("sealed"), "value") == "hunter2", "the clear text")
		w.await("the reference to be blocked", func() bool {
			_, message := w.readyCondition(ref{kustomization("").apiVersion, "Kustomization", "default", "intruder"})
			return strings.Contains(message, "cross-namespace references have been blocked")
		})
		w.commit(nil, path+"/sealed.yaml", path+"/intruder.yaml")
		w.sync()
	})
	w.step("a shard applies its objects while the main controller is stopped, and cannot go before them", func(w *world) {
		w.check(w.cluster.Freeze("kustomize-controller"))
		labelled := strings.NewReplacer("namespace: flux-system}", "namespace: flux-system, labels: {sharding.fluxcd.io/key: tenants}}", "name: flux-system}\n  service", "name: tenant}\n  service")
		w.apply(labelled.Replace(manifest(source("tenant"), "spec: {interval: 1h, ref: {branch: main}, secretRef: {name: flux-system}, url: "+w.repo.SSHURL()+"}") +
			child("tenant", "apps", "serviceAccountName: kustomize-controller")))
		w.await("the shard to apply", func() bool { return w.get(workload("web")) != nil })
		w.check(w.cluster.Thaw("kustomize-controller"))
		w.install("-f", edge).refused("flux.shard-in-use", "Kustomization/flux-system/tenant")
		w.remove(kustomization("tenant"))
		w.remove(source("tenant"))
		w.commit(nil, "apps")
	})
	w.step("back at edge, Git and the Deployments are as they first were", func(w *world) {
		w.install("-f", edge).probed("commit").finds("warn", "plan.leftover", "delete secret cluster-secrets")
		w.expect(maps.Equal(tree, w.files()), "the first tree, but saw %v and\n%s", slices.Sorted(maps.Keys(w.files())), w.files()[folder+"kustomization.yaml"])
		w.expect(reflect.DeepEqual(source0, w.deployment("source-controller").Spec), "source-controller's first spec, but saw %v", w.deployment("source-controller").Spec)
		w.expect(reflect.DeepEqual(kustomize0, w.deployment("kustomize-controller").Spec), "kustomize-controller's first spec, but saw %v", w.deployment("kustomize-controller").Spec)
		w.expect(w.get(controller("source-controller-tenants")) == nil && len(w.repo.Hooks()) == 0 && w.get(secret("fluxstrap-webhook")) == nil, "no shard, and no hook with its Secret")
		w.expect(w.secretValue(secret("cluster-secrets"), "db_password") == "planted-password", "the user's Secret to stay")
		w.expect(strings.Contains(w.field(secret("sops-age"), "data"), ".agekey"), "the age key to stay")
	})
}

func TestSecretsAndSignaturesFromTheFirstSync(t *testing.T) {
	w := newWorld(t)
	ours, theirs := must(age.GenerateX25519Identity())(t), must(age.GenerateX25519Identity())(t)
	ring, public := w.gpgKey("ring.gpg")
	w.write("fleet.asc", public)
	w.commit(files{
		path + "/apps.yaml": child("apps", "apps", "decryption: {provider: sops, secretRef: {name: age}}", "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"),
		path + "/root.yaml": w.encrypted(secret("root"), "one", ours.Recipient()),
		"apps/sealed.yaml":  w.encrypted(secret("sealed"), "two", ours.Recipient()) + manifest(workload("web"), "data: {region: '${region}'}"),
	})
	const config = `
profile: minimal
configMaps: [{name: settings, fromVariables: {region: REGION}}]
secrets: [{name: login, namespace: shop, fromVariables: {password: REGION}}]
signedCommits: {publicKeys: fleet.asc}
sync: {wait: true, prune: false, applyInterval: 1h, ignore: ["*.md"]}
`
	w = w.with("REGION=eu", "FLUXSTRAP_GPG_KEY_RING="+ring)
	keyFile := func(key *age.X25519Identity) string {
		return "--sops-age-key-file=" + w.write("age.key", "# created today\r\n"+key.String()+"\r\n")
	}

	w.step("files that no key opens, and commits that we cannot sign, are caught", func(w *world) {
		w.configured(config).refused("build.decryption", "root.yaml", "no spec.decryption")
		w.configured(config, keyFile(theirs)).refused("build.decryption", "root.yaml", ours.Recipient().String()).finds("warn", "build.decryption", "apps/sealed.yaml")
		w.with("FLUXSTRAP_GPG_KEY_RING=").configured(config, keyFile(ours)).refused("sync.follows", "--gpg-key-ring")
	})
	w.step("the key goes under the repository's own name for it", func(w *world) {
		w.configured(config, keyFile(ours), "--all").probed("commit", "deleted the probe itself")
		w.expect(w.secretValue(secret("root"), "value")+w.secretValue(secret("sealed"), "value") == "onetwo" && w.get(secret("sops-age")) == nil, "both Secrets in clear")
		w.expect(w.field(workload("web"), "data.region") == "eu" && w.secretValue(ref{"v1", "Secret", "shop", "login"}, "password") == "eu", "the variable's value")
		w.expect(w.field(source(fluxNS), "spec.ignore") == "*.md" && w.field(kustomization(fluxNS), "spec.wait") == "true", "the sync options")
	})
	w.step("a second age key is added beside the first", func(w *world) {
		w.configured(config, keyFile(theirs), "--verify=false").ok()
		w.expect(containsAll(w.field(secret("age"), "data"), []string{ours.Recipient().String(), theirs.Recipient().String()}), "both keys")
	})
	w.step("an unsigned commit is not applied", func(w *world) {
		w.commit(files{path + "/forged.yaml": configMap("forged")})
		w.run("verify", "--probe", "passive").early("sync.fetch", "signature")
		w.expect(w.get(workload("forged")) == nil, "nothing of it in the cluster")
	})
}

func TestAClosedNetwork(t *testing.T) {
	w := newWorld(t)
	w.write("ca.pem", string(must(os.ReadFile(w.host.CAFile))(t)))
	config := `
profile: minimal
auth: token
manifests: ` + shared.Releases[labrelease.Default].Path + `
registry: registry.example.com/fluxcd
imagePullSecret: mirror
privateCA: ca.pem
proxy: {url: "http://flux@proxy.example.com:3128", passwordVariable: PROXY_PASSWORD, noProxy: [git.example.com]}
`
	// Whatever is not on loopback would go to this proxy, which counts it.
	var strays []string
	trap := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { strays = append(strays, r.Host) }))
	w = w.with("FLUXSTRAP_MANIFESTS=", "PROXY_PASSWORD=p@ss/word", "FLUXSTRAP_REGISTRY_CREDS=robot:x", "HTTPS_PROXY="+trap.URL, "HTTP_PROXY="+trap.URL)

	images := strings.Fields(w.with("KUBECONFIG=none").text("images", "-f", w.write("config.yaml", config)).ok().stdout)
	w.configured(config).probed("commit")
	trap.Close()
	w.expect(strays == nil && !slices.ContainsFunc(w.host.Requests(), func(r traffic.Request) bool { return strings.Contains(r.Path, "/download/") }), "no other request: %v", strays)

	c := w.container("source-controller")
	w.expect(len(images) == 4 && images[1] == c.Image && strings.HasPrefix(c.Image, "registry.example.com/") && !strings.HasPrefix(images[0], "registry.example.com/"), "images to list %s: %v", c.Image, images)
	w.expect(containsAll(fmt.Sprint(c.Env), []string{"$(KUBERNETES_SERVICE_HOST),.cluster.local.", "git.example.com", "fluxstrap-proxy"}), "the proxy, with the API server left out: %v", c.Env)
	w.expect(w.secretValue(secret("fluxstrap-proxy"), "url") == "http://flux:p%40ss%2Fword@proxy.example.com:3128" && !strings.Contains(fmt.Sprint(w.files()), "p%40ss"), "the password in a Secret only")
	w.expect(strings.Contains(fmt.Sprint(c.VolumeMounts), "/etc/ssl/certs/") && strings.Contains(w.field(ref{"v1", "ConfigMap", fluxNS, "fluxstrap-ca"}, "data"), "BEGIN CERTIFICATE"), "the CA")
}

func TestPreflightSeesTheOptions(t *testing.T) {
	w := newWorld(t, cluster.Node{CPU: "1", Memory: "1500Mi"})
	w.try("large on a small node, requests that do not fit, and nodes that are not there", func(w *world) {
		w.minimal("--size", "large").refused("capacity.limits", "2Gi")
		w.configured("controllers: {source-controller: {requests: {cpu: 2}, limits: {cpu: 2}}}\nprofile: minimal").refused("capacity.fit")
		w.configured("nodes: {affinity: {zone: b}}\nprofile: minimal").refused("capacity.fit", "selector")
	})
	w.try("storage with no default class", func(w *world) {
		w.apply(storageClass("slow"))
		w.configured("storage: {size: 1Gi}").refused("capacity.storage", "no default", "slow")
		w.configured("storage: {size: 1Gi, class: slow}", "--dry-run").ok().plans("create", "PersistentVolumeClaim")
	})
	w.try("a patch that matches nothing, or does not apply", func(w *world) {
		const patch = "profile: minimal\npatches:\n  - target: {name: %s}\n    patch: '[{\"op\": \"replace\", \"path\": %q, \"value\": 1}]'\n"
		w.configured(fmt.Sprintf(patch, "helm-controller", "/spec/replicas")).refused("build.patches", "config.yaml:3")
		w.configured(fmt.Sprintf(patch, "kustomize-controller", "/nothing/here")).refused("build.root", "/nothing/here")
		w.configured("profile: minimal\ncontrollers: {helm-controller: {concurrency: 2}}").refused("build.patches", "helm-controller")
	})
	w.try("alerts with no controller for them, and a token that cannot add a hook", func(w *world) {
		const webhook = "webhook: {url: 'https://flux.example.com'}\n"
		w.configured(webhook+"profile: minimal").refused("build.controllers", "notification-controller")
		w.withToken(githost.Grant{Scopes: []string{"repo"}, Role: githost.Writer}).configured(webhook+"auth: token").refused("repo.webhook", "Webhooks")
	})
	w.try("profiles", func(w *world) {
		w = w.withFiles(files{path + "/web.yaml": webRelease()})
		out := strings.Join(strings.Fields(w.text(w.target("profiles")...).ok().wroteNothing().stdout), " ")
		w.expect(containsAll(out, []string{
			"minimal small 2 50m (5%) 128Mi (9%) yes helm", "full default 6 550m (55%) 384Mi (26%) yes -",
			"standard large 4 350m (35%) 256Mi (18%) no", "needs these controllers: source, kustomize, helm.",
		}), "the table, but saw %s", out)
	})
	w.try("Fargate", func(w *world) {
		w.nodes(cluster.Node{Name: "f", Labels: map[string]string{"eks.amazonaws.com/compute-type": "fargate"}})
		w.minimal("--dry-run").ok().finds("pass", "cluster.platform", "fargate").finds("pass", "capacity.fit", "2000m")
		w.minimal("--dry-run", "--platform", "none").ok().finds("pass", "capacity.fit", "150m")
	})
	w.step("OpenShift and the cluster's domain are detected, and kept", func(w *world) {
		w.nodes(cluster.Node{Name: "a"})
		coreDNS := ref{"v1", "ConfigMap", "kube-system", "coredns"}
		w.apply(strings.NewReplacer("widgets.example.com", "securitycontextconstraints.security.openshift.io", "example.com", "security.openshift.io", "widgets", "securitycontextconstraints").Replace(widgetCRD()) +
			manifest(coreDNS, `data: {Corefile: ".:53 {\n    kubernetes corp.internal in-addr.arpa {\n    }\n}\n"}`))
		w.configured("profile: minimal", "--verify=false").ok().finds("pass", "cluster.platform", "openshift").finds("pass", "cluster.platform", "corp.internal")
		pod := w.deployment("source-controller").Spec.Template.Spec
		w.expect(pod.SecurityContext.FSGroup == nil && pod.Containers[0].SecurityContext.SeccompProfile == nil && *pod.Containers[0].SecurityContext.RunAsUser == 65534, "a pod that the nonroot constraint takes")
		w.expect(w.get(ref{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "fluxstrap-nonroot-flux-system"}) != nil, "the right to use it")
		w.hasArgs("source-controller", "--storage-adv-addr=source-controller.$(RUNTIME_NAMESPACE).svc.corp.internal.")
		w.remove(coreDNS)
		w.configured("profile: minimal").unchanged()
	})
}

func TestTheStarterLayout(t *testing.T) {
	w := newWorld(t)
	key := must(age.GenerateX25519Identity())(t)
	w = w.with("FLUXSTRAP_SOPS_AGE_KEY_FILE=" + w.write("key.txt", key.String()))
	r := w.run(w.target("init", "--layout", "--profile", "minimal")...).ok().wroteNothing().says("Commit and push")
	written := files{}
	for _, name := range r.Changes {
		name = strings.TrimPrefix(name, "wrote ")
		written[name] = w.read(name)
	}
	w.expect(strings.Contains(w.read("fluxstrap.yaml"), "$schema=fluxstrap.schema.json") && strings.Contains(w.read("fluxstrap.schema.json"), "lockdown"), "a config that points to its schema")
	w.expect(strings.Contains(written[".sops.yaml"], key.Recipient().String()), "the public key in .sops.yaml")
	w.write("fluxstrap.yaml", w.read("fluxstrap.yaml")+"lockdown: true\n")
	w.commit(written)
	w.run("install", "--yes", "--verify=false", "--all").ok()

	w.commit(files{
		"infrastructure/controllers/base/kustomization.yaml": "resources: [crd.yaml]",
		"infrastructure/controllers/base/crd.yaml":           widgetCRD(),
		"infrastructure/configs/base/kustomization.yaml":     "resources: [widget.yaml]",
		"infrastructure/configs/base/widget.yaml":            manifest(widget(), ""),
		"apps/lab/kustomization.yaml":                        "resources: [../base, web.yaml, sealed.yaml]",
		"apps/lab/web.yaml":                                  configMap("web"),
		"apps/lab/sealed.yaml":                               w.encrypted(secret("sealed"), "hunter2", key.Recipient()),
	})
	w.run("verify", "--probe", "passive", "--all").ok()
	w.expect(w.get(widget()) != nil && w.get(workload("web")) != nil, "the custom resource and the application")
	w.expect(w.secretValue(secret("sealed"), "value") == "hunter2", "the password in clear text")
	var events corev1.EventList
	w.check(w.cluster.Client.List(w.Context(), &events))
	for _, e := range events.Items {
		w.expect(e.InvolvedObject.Kind != "Kustomization" || e.Type != corev1.EventTypeWarning, "no failed apply, but: %s", e.Message)
	}
}
