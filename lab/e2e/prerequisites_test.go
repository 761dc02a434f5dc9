package e2e

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/fluxstrap/fluxstrap/lab/charts"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/process"
	"github.com/fluxstrap/fluxstrap/lab/tools"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

func fluxSource(kind, name string) ref { return ref{"source.toolkit.fluxcd.io/v1", kind, fluxNS, name} }
func chartRelease(name string) ref {
	return ref{"helm.toolkit.fluxcd.io/v2", "HelmRelease", fluxNS, name}
}

func (w *world) chartServer(published ...charts.Chart) *charts.Server {
	w.Helper()
	server := must(charts.Start(w.TempDir(), false))(w)
	w.Cleanup(server.Close)
	w.check(server.Publish(w.Context(), published...))
	return server
}

// chartSecrets are the Secrets with which a source reaches the server: "login", "pull" and "ca".
func chartSecrets(server *charts.Server) string {
	login := base64.StdEncoding.EncodeToString([]byte(server.Username + ":" + server.Password))
	docker := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, server.Host, login)
	return manifest(secret("login"), fmt.Sprintf("stringData: {username: %s, password: %s}", server.Username, server.Password)) +
		manifest(secret("pull"), fmt.Sprintf("type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: %q}", docker)) +
		manifest(secret("ca"), fmt.Sprintf("stringData: {ca.crt: %q}", server.CA))
}

func ociChart(server *charts.Server, name string) string {
	return manifest(fluxSource("OCIRepository", name), fmt.Sprintf("spec: {interval: 1h, url: 'oci://%s/charts/%s', "+
		"ref: {semver: '*'}, secretRef: {name: pull}, certSecretRef: {name: ca}}", server.Host, name))
}

// sops encrypts a file with the real program. The arguments name the key.
func (w *world) sops(name, content string, args ...string) string {
	w.Helper()
	program := filepath.Join(must(shared.Tools.Cache.Conda(w.Context(), "go-sops", tools.SOPSVersion))(w), "sops")
	file := filepath.Join(w.TempDir(), name)
	w.check(os.WriteFile(file, []byte(content), 0o600))
	if strings.HasSuffix(name, ".yaml") {
		args = append(args, "--encrypted-regex", "^(data|stringData)$")
	}
	cmd := exec.CommandContext(w.Context(), program, append(append([]string{"--encrypt"}, args...), file)...)
	cmd.Dir, cmd.Env = w.home, []string{"HOME=" + w.home, "GNUPGHOME=" + filepath.Join(w.home, ".gnupg")}
	return string(must(process.Output(cmd))(w))
}

// pgpDecryptionKey returns a new private key and its fingerprint, and puts the public key where sops finds it.
func (w *world) pgpDecryptionKey() (private, fingerprint string) {
	w.Helper()
	entity := must(openpgp.NewEntity("Fleet", "", "fleet@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))(w)
	var public, armoured strings.Builder
	encoder := must(armor.Encode(&armoured, openpgp.PrivateKeyType, nil))(w)
	w.check(cmp.Or(entity.Serialize(&public), entity.SerializePrivate(encoder, nil), encoder.Close()))
	w.write(".gnupg/pubring.gpg", public.String())
	return armoured.String(), fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint)
}

// untouched returns a function that fails if any of the objects was replaced or changed since.
func (w *world) untouched(objects ...ref) func(w *world) {
	w.Helper()
	identity := func(w *world, r ref) string { return w.uid(r) + " generation " + w.field(r, "metadata.generation") }
	before := map[ref]string{}
	for _, r := range objects {
		before[r] = identity(w, r)
	}
	return func(w *world) {
		w.Helper()
		for r, was := range before {
			w.expect(identity(w, r) == was, "%s %s to stay %s, but it is %s", r.kind, r.name, was, identity(w, r))
		}
	}
}

const coldConfig = `
components: [source-controller, kustomize-controller, helm-controller]
sops: {}
prerequisites:
  - path: bootstrap
  - crdsOf: flux-system/widgets
  - helmRelease: flux-system/network
  - helmRelease: flux-system/dns
`

// coldFiles has one chart from each kind of source, and values from each place that a HelmRelease can take them.
func (w *world) coldFiles(server *charts.Server, ageRecipient, fingerprint string) files {
	widgets := charts.Service("widgets")
	widgets.Files["crds/widget.yaml"] = widgetCRD()
	all := files{
		path + "/infra.yaml": child("infra", "infra", "decryption: {provider: sops, secretRef: {name: keys}}",
			"postBuild: {substituteFrom: [{kind: Secret, name: variables}]}"),
		"bootstrap/kustomization.yaml": "resources: [secrets.yaml]\n",
		"bootstrap/secrets.yaml":       w.sops("secrets.yaml", chartSecrets(server), "--age", ageRecipient),
		"infra/kustomization.yaml": `
resources: [releases.yaml, values.yaml]
secretGenerator: [{name: variables, namespace: flux-system, envs: [variables.env], options: {disableNameSuffixHash: true}}]`,
		"infra/variables.env": w.sops("variables.env", "# the cluster's\nRANGE=10.42.0.0/16\n", "--age", ageRecipient),
		"infra/values.yaml": w.sops("values.yaml",
			manifest(secret("values"), "stringData: {values.yaml: 'env: {TOKEN: planted-chart-value}'}"), "--pgp", fingerprint),
		"infra/releases.yaml": "---\n{apiVersion: v1, kind: Namespace, metadata: {name: network, labels: {team: platform}}}\n" +
			manifest(fluxSource("HelmRepository", "charts"), "spec: {interval: 1h, url: 'https://"+server.Host+
				"', secretRef: {name: login}, certSecretRef: {name: ca}}") +
			manifest(chartRelease("network"), `spec:
  interval: 1h
  targetNamespace: network
  commonMetadata: {labels: {layer: network}}
  chart:
    spec: {chart: cilium, version: 1.x, valuesFiles: [values.yaml, values-edge.yaml], sourceRef: {kind: HelmRepository, name: charts}}
  values: {env: {RANGE: "${RANGE}"}}
  valuesFrom: [{kind: Secret, name: values}]
  postRenderers: [{kustomize: {images: [{name: registry.example.com/network, newTag: patched}]}}]`) +
			ociChart(server, "dns") +
			manifest(chartRelease("dns"), "spec: {interval: 1h, chartRef: {kind: OCIRepository, name: dns}}") +
			manifest(chartRelease("widgets"),
				"spec: {interval: 1h, chart: {spec: {chart: ./charts/widgets, sourceRef: {kind: GitRepository, name: flux-system}}}}"),
	}
	// A Kustomization cannot substitute from a Secret that only it creates, so the root creates it too.
	all["bootstrap/kustomization.yaml"] += "secretGenerator: [{name: variables, namespace: flux-system, " +
		"envs: [../infra/variables.env], options: {disableNameSuffixHash: true}}]\n"
	maps.Copy(all, widgets.In("charts/widgets"))
	return all
}

func TestColdStartOnANodeWithNoNetwork(t *testing.T) {
	t.Parallel()
	w := startWorld(t, cluster.Options{HelmController: true, Nodes: []cluster.Node{{NoNetwork: true}}})
	server := w.chartServer(charts.Network("1.0.0"), charts.Network("1.2.0"), charts.Network("2.0.0"), charts.Service("dns"))
	ageKey := must(age.GenerateX25519Identity())(w)
	pgpKey, fingerprint := w.pgpDecryptionKey()
	w.commit(w.coldFiles(server, ageKey.Recipient().String(), fingerprint))
	w = w.with("SOPS_AGE_KEY="+ageKey.String(), "SOPS_PGP_KEY="+pgpKey)
	config := w.write("cold.yaml", coldConfig)
	agent, dns := ref{"apps/v1", "DaemonSet", "network", "network-network"}, controller("dns")
	discreet := func(r *result) *result {
		for _, planted := range []string{"planted-chart-value", server.Password, ageKey.String(), "PRIVATE KEY"} {
			r.want(!strings.Contains(r.stdout+r.stderr, planted), "the output not to contain %q", planted)
		}
		return r
	}

	w.try("with no prerequisites, the refusal has the node's reason and the lines to add", func(w *world) {
		w.install().refused("capacity.fit", "cni plugin not initialized", "- helmRelease: flux-system/network")
		w.text(w.target("init", "suggested.yaml")...).ok()
		w.expect(strings.Contains(w.read("suggested.yaml"), "#   - helmRelease: flux-system/network"), "init to suggest them too")
	})
	w.step("a plugin that crashes is named with its log", func(w *world) {
		w.cluster.ScriptPods(agent.name, cluster.Crash("cannot load the BPF program for planted-chart-value\n"))
		discreet(w.install("-f", config, "--wait-for-cluster", "1h")).named("prerequisite.running", "network-network", "cannot load the BPF program").
			plans("install", "network/network-network", "cilium 1.2.0+1").plans("create", "widgets.example.com")
		w.expect(w.get(controller("source-controller")) == nil, "Flux not to be applied")
		w.cluster.UnscriptPods(agent.name)
	})
	keepsAgent := w.untouched(agent)
	w.step("a run is killed, and leaves a release in pending-install", func(w *world) {
		w.signalAt(w.command(binary, w.target("install", "-f", config)...), os.Kill, func(_ int, write traffic.Request) bool {
			return write.Method == http.MethodPatch && strings.HasSuffix(write.Path, "/deployments/dns")
		})
		status := w.field(secret("sh.helm.release.v1.dns.v1"), "metadata.labels.status")
		w.expect(status == "pending-install", "the release to be pending, not %s", status)
		w.expireLeases()
	})
	keepsDNS := w.untouched(dns)
	w.step("the next run finishes, and Flux takes over without a change", func(w *world) {
		discreet(w.install("-f", config, "--all")).probed("commit").plans("install", "flux-system/dns", "interrupted")
		for name, revision := range map[string]string{"network": "v3", "dns": "v3"} {
			_, message := w.readyCondition(chartRelease(name))
			w.expect(containsAll(message, []string{"upgrade succeeded", revision}), "helm-controller to upgrade, not: %s", message)
		}
		keepsAgent(w)
		keepsDNS(w)
		pod := w.field(agent, "spec.template")
		w.expect(containsAll(pod, []string{"network:patched", "10.42.0.0/16", "planted-chart-value", "edge"}), "all values in %s", pod)
		w.expect(w.field(agent, "metadata.generation") == "1" && w.field(dns, "metadata.generation") == "1", "no rollout")
		w.expect(w.field(namespace("network"), "metadata.labels.team") == "platform", "the namespace as Git has it")
		w.expect(w.get(ref{"example.com/v1", "Widget", fluxNS, "dns"}) != nil, "the chart to have seen the CRD")
	})
	w.try("from then on they are left alone, with or without the config", func(w *world) {
		before := server.Requests.Load()
		w.install("-f", config).unchanged()
		w.install().unchanged().finds("pass", "prerequisite.source", "flux-system/network", "Flux manages it")
		w.expect(server.Requests.Load() == before, "no chart to be fetched")
		w.text("images").ok().says("registry.example.com/network:patched", "registry.example.com/dns:1", "helm-controller")
	})
	w.step("uninstall leaves them", func(w *world) {
		w.run("uninstall", "--yes").ok()
		keepsAgent(w)
		keepsDNS(w)
	})
}
