package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/tools"
)

func TestRotateTheAgeKey(t *testing.T) {
	w := newWorld(t)
	r := readerIn(w)
	r.link(must(shared.Tools.Cache.Conda(t.Context(), "go-sops", tools.SOPSVersion))(t) + "/sops")
	old, admin := must(age.GenerateX25519Identity())(w), must(age.GenerateX25519Identity())(w)
	oldFile, newFile := w.write("old.agekey", old.String()), filepath.Join(w.home, "new.agekey")
	w.write("admin.agekey", admin.String())
	const secretOf = "apiVersion: v1\nkind: Secret\nmetadata: {name: %s, namespace: default}\nstringData:\n  # a comment\n  password: first\n"
	w.commit(files{
		".sops.yaml": fmt.Sprintf("creation_rules:\n- {path_regex: yaml, encrypted_regex: ^stringData$, age: '%[1]s,%[2]s'}\n- age: %[1]s,%[2]s\n",
			old.Recipient(), admin.Recipient()),
		path + "/apps.yaml": child("apps", "apps") + "  decryption: {provider: sops, secretRef: {name: sops-age}}\n",
		"apps/two.yaml":     fmt.Sprintf(secretOf+"---\n"+secretOf, "one", "two"),
		"apps/login.env":    "USER=shop\n", "apps/settings.json": `{"port": 5, "on": true}`, "apps/settings.ini": "[a]\nb = c\n",
		"apps/blob.bin": "anything",
		"apps/kustomization.yaml": "namespace: default\nresources: [two.yaml]\nsecretGenerator:\n" +
			"- {name: generated, envs: [login.env], files: [settings.json, settings.ini, blob.bin]}\n",
	})
	const encrypted = "two.yaml login.env settings.json settings.ini blob.bin"
	r.shell("git clone -q https://github.com/acme/fleet.git clone && cd clone/apps && for f in " + encrypted +
		"; do sops encrypt -i $f; done && git commit -qam Encrypt && git push -q")
	w.install("--sops-age-key-file", oldFile, "--verify=false", "--all").ok()
	secrets := func() string { // a workload restarts only if one of these changes
		var list corev1.SecretList
		w.check(w.cluster.Client.List(w.Context(), &list, client.InNamespace("default")))
		w.expect(len(list.Items) == 3, "three Secrets")
		return fmt.Sprint(list.Items)
	}
	before, rotate := secrets(), []string{"rotate", "--sops", "--sops-age-key-file", newFile, "--yes"}

	w.run(append(rotate, "--dry-run")...).ok().wroteNothing().plans("update", "apps/two.yaml")
	const verifying = "clusters/prod/flux-system/gotk-sync.yaml"
	signingKey, _ := w.sshKey("signing")
	w.commit(files{verifying: strings.NewReplacer(path, "clusters/prod", "  url:", "  verify: {secretRef: {name: keys}}\n  url:").
		Replace(w.files()[folder+"gotk-sync.yaml"])})
	w.with("FLUXSTRAP_SSH_SIGNING_KEY_FILE=" + signingKey).run(rotate...).refused("sync.signature")
	w.commit(nil, verifying)
	_, err := os.Stat(newFile)
	w.expect(err != nil, "no key file after a dry run and a refusal")
	w.killAtEveryWrite(rotate...)
	t.Log(w.text(rotate...).ok().says("Nothing to change.").stdout)

	w.expect(secrets() == before, "the same Secrets")
	keys := w.field(secret("sops-age"), "data")
	w.expect(!strings.Contains(keys, old.Recipient().String()) && strings.Count(keys, ".agekey") == 1, "only the new key, but saw %.200s", keys)
	w.expect(!strings.Contains(w.files()[".sops.yaml"], old.Recipient().String()), ".sops.yaml to have the new key")
	w.expect(strings.Contains(string(must(os.ReadFile(newFile+".previous"))(w)), old.String()), "the old key to be saved")
	r.shell("git pull -q && for f in "+encrypted+`; do
		SOPS_AGE_KEY_FILE=~/new.agekey sops decrypt $f && SOPS_AGE_KEY_FILE=~/admin.agekey sops decrypt $f
		if SOPS_AGE_KEY_FILE=~/old.agekey sops decrypt $f; then exit 1; fi
	done`).says("password: first", "USER=shop", "a comment")
	w.run("verify", "--all").ok()

	newFile += "2"
	byRequest := []string{"rotate", "--sops", "--sops-age-key-file", newFile, "--pull-request", "--yes"}
	request := w.run(byRequest...).exits(5).PullRequest
	w.expect(strings.Count(w.field(secret("sops-age"), "data"), ".agekey") == 2, "both keys before the merge")
	w.check(w.repo.Merge(w.Context(), request.Number, githost.Squash))
	w.run(byRequest...).ok()
	w.expect(strings.Count(w.field(secret("sops-age"), "data"), ".agekey") == 1 && secrets() == before, "only the newest key")

	w.install("--sops-age-key-file", oldFile, "--verify=false").ok()
	w.run("doctor").ok().finds("warn", "build.decryption", "no file uses", old.Recipient().String())
	w.step("a Secret that cannot be read may have a copy of the key", func(w *world) {
		const file = path + "/tenant.yaml"
		w.commit(files{file: manifest(ref{kustomization("").apiVersion, "Kustomization", "default", "tenant"}, `spec:
  {interval: 1h, prune: false, path: ./apps, decryption: {provider: sops, secretRef: {name: own-keys}},
   sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}`)})
		limited := w.as("limited", bind("ClusterRoleBinding", "", "view")+bind("RoleBinding", fluxNS, "cluster-admin"))
		limited.run("rotate", "--sops", "--sops-age-key-file", newFile+"3").refused("credential.age-key", "own-keys cannot be read")
		w.commit(nil, file)
	})
	w.commit(files{path + "/other.yaml": strings.Replace(child("other", "other"), "name: flux-system}", "name: elsewhere}", 1) +
		"  decryption: {provider: sops, secretRef: {name: sops-age}}\n"})
	w.run("rotate", "--sops", "--sops-age-key-file", newFile+"2").refused("credential.age-key", "flux-system/other")
}
