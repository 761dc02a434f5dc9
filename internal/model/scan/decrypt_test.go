package scan

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
)

const withSOPS = "decryption: {provider: sops}"

// sopsFile returns a file that SOPS wrote.
func sopsFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile("../../base/sops/testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// decryptedApps builds the folder apps, which has these files and SOPS's test files, with the age key.
func decryptedApps(t *testing.T, files repo, spec ...string) Build {
	t.Helper()
	all := repo{"cluster/apps.yaml": fluxObject("apps", "./apps", spec...)}
	for _, name := range []string{
		"keystore.der", "settings.json", "values.yaml", "variables.env", "my.ini", "secret.yaml", "pgp.yaml", "patch.yaml",
	} {
		all["apps/"+name] = sopsFile(t, name)
	}
	maps.Copy(all, files)
	opts := options(nil)
	opts.Decrypt, opts.Keys = true, sops.AgeKeys([]byte(sopsFile(t, "test.agekey")))
	b := mustRun(t, all, opts).Children[0]
	if b.Err != nil {
		t.Fatal(b.Err)
	}
	return b
}

func appsWith(kustomization string) repo { return repo{"apps/kustomization.yaml": kustomization} }

func TestAGeneratedSecretIsTheOneFromThePlainFiles(t *testing.T) {
	const generator = "secretGenerator: [{name: all, envs: [variables.env], " +
		"files: [keystore.der, .dockerconfigjson=settings.json, values.yaml, my.ini]}]"
	plain := appsWith(generator)
	for _, name := range []string{"keystore.der", "settings.json", "values.yaml", "variables.env", "my.ini"} {
		plain["apps/"+name] = sopsFile(t, "decrypted/"+name)
	}
	got, want := decryptedApps(t, appsWith(generator), withSOPS).Objects[0], decryptedApps(t, plain).Objects[0]
	if got.Encrypted || got.GetName() != want.GetName() || !maps.Equal(Data(got.Unstructured), Data(want.Unstructured)) {
		t.Errorf("got %v, want %v", got.Object, want.Object)
	}
	if !slices.Contains(got.Secrets, "planted.test") || !slices.Contains(got.Secrets, "planted-password") {
		t.Error("the decrypted values are not recorded as secret")
	}
}

func TestOnlyWhatFluxDecryptsIsDecrypted(t *testing.T) {
	listed := func(content string) repo {
		return repo{"apps/kustomization.yaml": "resources: [one.yaml]", "apps/one.yaml": content}
	}
	inData := func(key, name string) repo {
		encoded := base64.StdEncoding.EncodeToString([]byte(sopsFile(t, name)))
		return listed(document("v1", "Secret", "login", fmt.Sprintf("data: {%s: %s}", key, encoded)))
	}
	patched := listed("{apiVersion: v1, kind: ConfigMap, metadata: {name: site}}")
	patched["apps/kustomization.yaml"] += "\npatches: [{path: patch.yaml}]"
	const disabled = "\ncommonAnnotations: {kustomize.toolkit.fluxcd.io/decrypt: Disabled}"

	for name, c := range map[string]struct {
		files     repo
		spec      string
		key, want string
		secret    secret.Value
	}{
		"an object": {appsWith("resources: [secret.yaml]"), withSOPS, "password", "planted-password", "planted-password"},
		"a patch":   {patched, withSOPS, "token", "planted-token", "planted-token"},
		"a file in a Secret's data": {
			inData("my.ini", "my.ini"), withSOPS, "my.ini", "password = planted-password", "planted-password",
		},
		"a file in a Secret's data, in the format of its key": {
			inData("env.json", "variables.env"), withSOPS, "env.json", `"DOMAIN": "planted.test"`, "planted.test",
		},
		"a generator in a base": {
			repo{
				"apps/kustomization.yaml": "resources: [../base]",
				"base/kustomization.yaml": "secretGenerator: [{name: a, envs: [../apps/variables.env]}]",
			},
			withSOPS, "DOMAIN", "planted.test", "planted.test",
		},
		"not a file of a configMapGenerator": {
			appsWith("configMapGenerator: [{name: a, files: [values.yaml]}]"), withSOPS, "values.yaml", sopsMarker, "",
		},
		"not an object that disables it": {
			appsWith("resources: [secret.yaml]" + disabled), withSOPS, "password", sopsMarker, "",
		},
		"not without spec.decryption": {
			appsWith("secretGenerator: [{name: a, files: [my.ini]}]"), "prune: true", "my.ini", sopsMarker, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			obj := decryptedApps(t, c.files, c.spec).Objects[0]
			if got := Data(obj.Unstructured)[c.key]; obj.Encrypted || !strings.Contains(got, c.want) {
				t.Errorf("got %q and the error %v, want %q", got, obj.DecryptErr, c.want)
			}
			if slices.Contains(obj.Secrets, c.secret) != (c.secret != "") || slices.Contains(obj.Secrets, "ConfigMap") {
				t.Errorf("the wrong %d values are recorded as secret", len(obj.Secrets))
			}
		})
	}
}

func TestAnObjectThatStaysEncryptedSaysWhy(t *testing.T) {
	renamed := func(kustomization, file, key string) repo {
		files := appsWith(kustomization)
		files["apps/"+file] = strings.Replace(sopsFile(t, file), key, key+"2", 1)
		files["apps/site.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {a: '${password}'}}"
		return files
	}
	for name, c := range map[string]struct {
		files repo
		spec  []string
		want  string
	}{
		"another key":        {appsWith("resources: [pgp.yaml]"), []string{withSOPS}, sops.ErrNoKey.Error()},
		"no spec.decryption": {appsWith("resources: [secret.yaml]"), nil, ErrNoDecryption.Error()},
		"a renamed key": {
			renamed("resources: [secret.yaml]", "secret.yaml", "password"),
			[]string{withSOPS},
			"the value at stringData.password2 was changed",
		},
		"a renamed key in a generator's file": {
			renamed("secretGenerator: [{name: a, envs: [variables.env]}]", "variables.env", "DOMAIN"),
			[]string{withSOPS},
			"apps/variables.env: the value at DOMAIN2",
		},
		"a renamed key in its patch": {
			renamed("resources: [site.yaml]\npatches: [{path: patch.yaml}]", "patch.yaml", "token"),
			[]string{withSOPS},
			"apps/patch.yaml: the value at data.token2",
		},
		"a renamed key beside its variable": {
			repo{
				"apps/kustomization.yaml": "resources: [site.yaml]",
				"apps/site.yaml":          configMap("site", "a: '${password2}'"),
				"cluster/root.yaml":       rootWith(withSOPS, "targetNamespace: flux-system"),
				"cluster/login.yaml":      strings.Replace(sopsFile(t, "secret.yaml"), "password", "password2", 1),
			},
			[]string{"postBuild: {substituteFrom: [{kind: Secret, name: login}]}"},
			"Secret flux-system/login in cluster/login.yaml: the value at stringData.password2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			obj := decryptedApps(t, c.files, c.spec...).Objects[0]
			if !obj.Encrypted || !strings.Contains(fmt.Sprint(obj.DecryptErr), c.want) {
				t.Errorf("got %v, want %q", obj.DecryptErr, c.want)
			}
		})
	}
}

func TestAKustomizationDecryptsWithTheKeysInItsOwnSecret(t *testing.T) {
	files := appsWith("resources: [pgp.yaml]")
	const ownSecret = "decryption: {provider: sops, secretRef: {name: keys}}"
	if obj := decryptedApps(t, files, ownSecret).Objects[0]; !errors.Is(obj.DecryptErr, sops.ErrNoKey) {
		t.Errorf("without that Secret: got %v", obj.DecryptErr)
	}
	files["cluster/root.yaml"] = rootWith(withSOPS, "targetNamespace: flux-system")
	files["cluster/keys.yaml"] = sopsFile(t, "keys.yaml")
	if obj := decryptedApps(t, files, ownSecret).Objects[0]; Data(obj.Unstructured)["password"] != "planted-password" {
		t.Errorf("with that Secret encrypted in Git: got the error %v", obj.DecryptErr)
	}
}

func TestASOPSFileThatIsCommentedOutIsEmpty(t *testing.T) {
	files := appsWith("resources: [old.yaml, secret.yaml]")
	files["apps/old.yaml"] = "# " + strings.ReplaceAll(sopsFile(t, "pgp.yaml"), "\n", "\n# ")
	if got := names(decryptedApps(t, files, withSOPS).Objects); got != "login" {
		t.Errorf("got the objects %q", got)
	}
}
