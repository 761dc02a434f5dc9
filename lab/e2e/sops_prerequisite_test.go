package e2e

import (
	"encoding/base64"
	"maps"
	"strings"
	"testing"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// contents returns the data of the Secrets and ConfigMaps in a namespace, by name and key.
func (w *world) contents(namespace string) map[string]string {
	w.Helper()
	var secrets corev1.SecretList
	var configMaps corev1.ConfigMapList
	w.check(w.cluster.Client.List(w.Context(), &secrets, client.InNamespace(namespace)))
	w.check(w.cluster.Client.List(w.Context(), &configMaps, client.InNamespace(namespace)))
	all := map[string]string{}
	for _, s := range secrets.Items {
		for key, value := range s.Data {
			all[s.Name+"/"+key] = string(value)
		}
	}
	for _, c := range configMaps.Items {
		for key, value := range c.Data {
			all[c.Name+"/"+key] = value
		}
	}
	delete(all, "kube-root-ca.crt/ca.crt")
	return all
}

func TestFluxFindsWhatAPrerequisiteDecrypted(t *testing.T) {
	w := newWorld(t)
	key := must(age.GenerateX25519Identity())(w)
	encrypted := func(name, content string) string { return w.sops(name, content, "--age", key.Recipient().String()) }
	const keystore = "\x30\x82\xff\xfe\x00"
	ini := encrypted("my.ini", "; the login\n[client]\npassword=planted-ini\n")
	login := encrypted("login.yaml", manifest(secret("login"), "stringData: {password: planted-login}"))
	w.commit(files{
		// Flux applies nothing until the test has seen what fluxstrap applied.
		path + "/infra.yaml": child("infra", "infra", "targetNamespace: early", "suspend: true",
			"decryption: {provider: sops, secretRef: {name: sops-age}}"),
		"infra/kustomization.yaml": `
resources: [plain.yaml, login.yaml, old.yaml]
patches: [{path: patch.yaml}]
secretGenerator: [{name: files, files: [keystore.der, settings.json, values.yml, my.ini]}]
configMapGenerator: [{name: sealed, files: [sealed.json]}]`,
		"infra/plain.yaml": manifest(namespace("early"), "") + manifest(workload("site"), "") +
			manifest(secret("inline"), "data: {my.ini: "+base64.StdEncoding.EncodeToString([]byte(ini))+"}"),
		"infra/login.yaml":    strings.Replace(login, "password", "renamed", 1),
		"infra/old.yaml":      "# " + strings.ReplaceAll(login, "\n", "\n# "),
		"infra/patch.yaml":    encrypted("patch.yaml", manifest(workload("site"), "data: {token: planted-patch}")),
		"infra/keystore.der":  encrypted("keystore.der", keystore),
		"infra/settings.json": encrypted("settings.json", `{"zone": "eu", "port": 5432}`),
		"infra/values.yml":    encrypted("values.yml", "# the database\nuser: admin\nhosts:\n  - a.test # the first\n"),
		"infra/my.ini":        ini,
		"infra/sealed.json":   encrypted("sealed.json", `{"token": "planted-sealed"}`),
	})
	w = w.with("SOPS_AGE_KEY=" + key.String())
	config := w.write("config.yaml", "profile: minimal\nsops: {}\nprerequisites: [{path: infra}]\n")

	w.step("a key that was renamed by hand is named", func(w *world) {
		w.install("-f", config).refused("prerequisite.source", "infra/login.yaml", "stringData.renamed", "sops edit")
		w.commit(files{"infra/login.yaml": login})
	})
	var early map[string]string
	w.step("fluxstrap decrypts only what Flux decrypts", func(w *world) {
		r := w.text(w.target("install", "-f", config, "--verify=false", "--verbose")...).ok()
		r.want(!strings.Contains(r.stdout+r.stderr, "planted-"), "no decrypted value in the output")
		early = w.contents("early")
		var all string
		for _, value := range early {
			all += value
		}
		want := []string{keystore, "planted-ini", "planted-login", "planted-patch"}
		w.expect(containsAll(all, want) && !strings.Contains(all, "planted-sealed"), "other contents than %q", early)
	})
	w.step("Flux creates nothing, and changes nothing", func(w *world) {
		w.edit(path+"/infra.yaml", "suspend: true", "suspend: false")
		w.sync()
		w.awaitReady(kustomization("infra"), "True")
		later := w.contents("early")
		w.expect(maps.Equal(early, later), "%q to stay, but Flux made %q of it", early, later)
	})
}
