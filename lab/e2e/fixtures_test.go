package e2e

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"golang.org/x/crypto/ssh"
)

func manifest(r ref, body string) string {
	namespace := ""
	if r.namespace != "" {
		namespace = ", namespace: " + r.namespace
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s%s}\n%s\n", r.apiVersion, r.kind, r.name, namespace, body)
}

func configMap(name string) string { return manifest(workload(name), "data: {greeting: hello}") }
func namespace(name string) ref    { return ref{"v1", "Namespace", "", name} }

// child is a Kustomization on the root's source. More goes into its spec.
func child(name, dir string, more ...string) string {
	spec := append([]string{"interval: 10m", "prune: true", "path: ./" + dir, "sourceRef: {kind: GitRepository, name: flux-system}"}, more...)
	return manifest(kustomization(name), "spec:\n  "+strings.Join(spec, "\n  "))
}

func helmRelease() ref {
	return ref{"helm.toolkit.fluxcd.io/v2", "HelmRelease", fluxNS, "web"}
}

func webRelease() string {
	return manifest(helmRelease(), "spec: {interval: 1h, chart: {spec: {chart: web, sourceRef: {kind: HelmRepository, name: charts}}}}")
}

func imageAutomation() string {
	return manifest(ref{"image.toolkit.fluxcd.io/v1", "ImageUpdateAutomation", fluxNS, "images"},
		"spec: {interval: 1h, sourceRef: {kind: GitRepository, name: flux-system}, git: {commit: {author: {email: bot@example.com}}}}")
}

func widget() ref { return ref{"example.com/v1", "Widget", "default", "w"} }

func widgetCRD() string {
	return manifest(crd("widgets.example.com"), `spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}`)
}

// fluxKustomization is flux-system/kustomization.yaml with a user's additions.
func fluxKustomization(more string) files {
	return files{folder + "kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n  - gotk-components.yaml\n  - gotk-sync.yaml\n" + more}
}

// patched is a kustomization.yaml with JSON patches, given as kind, name and operations in turn.
func patched(patches ...string) files {
	text := "patches:\n"
	for i := 0; i < len(patches); i += 3 {
		text += fmt.Sprintf("  - target: {kind: %s, name: %q}\n    patch: '[%s]'\n", patches[i], patches[i+1], patches[i+2])
	}
	return fluxKustomization(text)
}

func set(pointer, json string) string {
	return fmt.Sprintf(`{"op": "add", "path": %q, "value": %s}`, pointer, json)
}

// denyPolicy rejects the objects of a resource for which the expression is false.
func denyPolicy(name, group, resource, expression string) string {
	const api = "admissionregistration.k8s.io/v1"
	return manifest(ref{api, "ValidatingAdmissionPolicy", "", name}, fmt.Sprintf(`spec:
  matchConstraints: {resourceRules: [{apiGroups: [%q], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%s]}]}
  validations: [{expression: %q, message: house rules}]`, group, resource, expression)) +
		manifest(policyBinding(name), "spec: {policyName: "+name+", validationActions: [Deny]}")
}

func policyBinding(name string) ref {
	return ref{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "", name}
}

// awaitAdmission waits until the API server has taken up a change to a policy or webhook.
func (w *world) awaitAdmission(denies bool, manifests string) {
	w.Helper()
	file := w.write("admission.yaml", manifests)
	w.await("admission to change", func() bool {
		return denies == (w.command(shared.Tools.Kubectl, "apply", "--dry-run=server", "-f", file).Run() != nil)
	})
}

func bind(kind, namespace, role string) string {
	return manifest(ref{"rbac.authorization.k8s.io/v1", kind, namespace, "USER"},
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "+role+"}\nsubjects: [{kind: User, name: USER}]")
}

func clusterRole(name, verbs string) string {
	return manifest(ref{"rbac.authorization.k8s.io/v1", "ClusterRole", "", name}, `rules: [{apiGroups: ["*"], resources: ["*"], verbs: [`+verbs+`]}]`)
}

// sshKey returns the path of a new private key, and its public key.
func (w *world) sshKey(name string) (file, public string) {
	w.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	w.check(err)
	signer := must(ssh.NewSignerFromKey(key))(w)
	file = w.write(name, string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, ""))(w))))
	return file, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
}

// gpgKey returns the path of a new key ring, and its armoured public key.
func (w *world) gpgKey(name string) (file, public string) {
	w.Helper()
	entity := must(openpgp.NewEntity("Fleet", "", "fleet@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))(w)
	var ring, armoured strings.Builder
	w.check(entity.SerializePrivate(&ring, nil))
	encoder := must(armor.Encode(&armoured, openpgp.PublicKeyType, nil))(w)
	w.check(entity.Serialize(encoder))
	w.check(encoder.Close())
	return w.write(name, ring.String()), armoured.String()
}
