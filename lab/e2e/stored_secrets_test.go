package e2e

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/lab/githost"
)

const configWithSecrets = `
lockdown: true
secrets:
  - {name: login, fromVariables: {user: DB_USER, password: DB_PASSWORD}}
  - {name: sops-age, fromVariables: {age.agekey: AGE_KEY}}
`

func (w *world) newAgeKey() string { return must(age.GenerateX25519Identity())(w).String() }

// expectAgeKeys checks that kustomize-controller finds all the keys in the Secret sops-age.
func (w *world) expectAgeKeys(keys ...string) {
	w.Helper()
	stored := ""
	for name, value := range w.secretData(secret("sops-age")) {
		if strings.HasSuffix(name, ".agekey") {
			stored += value
		}
	}
	for i, key := range keys {
		w.expect(strings.Contains(stored, key), "age key %d of %d to be in the Secret", i+1, len(keys))
	}
}

// secretData returns the decoded entries of a Secret that must exist.
func (w *world) secretData(object ref) map[string]string {
	w.Helper()
	live := w.get(object)
	w.expect(live != nil, "%s to exist", object)
	data, _, err := unstructured.NestedStringMap(live.Object, "data")
	w.check(err)
	for name, encoded := range data {
		data[name] = string(must(base64.StdEncoding.DecodeString(encoded))(w))
	}
	return data
}

func (w *world) lockdownIsOn() bool {
	w.Helper()
	return slices.Contains(w.container("kustomize-controller").Args, "--no-remote-bases=true")
}

func TestARunLosesNoSecret(t *testing.T) {
	w := newWorld(t)
	firstKey := w.newAgeKey()
	w.with("DB_USER=shop", "DB_PASSWORD=first-password", "AGE_KEY="+firstKey).
		installed("-f", w.write("config.yaml", configWithSecrets), "--interval", "1h", "--secret-name", "first-login")

	w.try("init writes no file if it cannot read the repository", func(w *world) {
		expired := githost.Grant{Scopes: []string{"repo"}, Expires: time.Now().Add(-time.Hour)}
		w.withToken(expired).text("init", "partial.yaml").exits(3)
		w.expect(!fileExists(filepath.Join(w.home, "partial.yaml")), "no file")
		w.text("init", "complete.yaml").ok()
		w.expect(containsAll(w.read("complete.yaml"), []string{"lockdown: true", "DB_PASSWORD"}), "all features")
	})
	secretsThatChangeInTheConfig(w, firstKey)
	configsThatWereOnlyFound(w)
	secretValuesInErrors(w)
	credentialsThatAreNoLongerUsed(w)

	w.try("a repository that was renamed is reported before any write", func(w *world) {
		formerName := w.repo.FullName()
		w.check(w.repo.Rename(w.Context(), "retired"))
		install := []string{"install", "--repo", formerName, "--path", path, "--verify=false"}
		w.run(append(install, "--dry-run")...).ok().finds("warn", "repo.access", w.repo.FullName())
		w.run(append(install, "--create-repo")...).refused("repo.access", w.repo.FullName())
	})
	w.try("a source that lacks the provider of its GitHub App is repaired without the key of the App", func(w *world) {
		w = w.withFiles(nil)
		withApp, _ := w.asApp(githost.AppOptions{Contents: githost.Write})
		withApp.installed("--auth", "github-app")
		appSecret := secret(w.field(source(fluxNS), "spec.secretRef.name"))
		uids := w.uidsOf(appSecret)
		data := w.field(appSecret, "data")
		w.edit(folder+"gotk-sync.yaml", "  provider: github\n", "")
		w.sync()
		w.awaitReady(source(fluxNS), "False")

		w.run("install", "--verify=false").ok()
		w.expect(strings.Contains(w.files()[folder+"gotk-sync.yaml"], "provider: github"), "the provider in Git")
		w.expectIntact(uids)
		w.expect(w.field(appSecret, "data") == data, "the same entries in the Secret")
		w.syncs()
	})
}

func fileExists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

func secretsThatChangeInTheConfig(w *world, firstKey string) {
	const withSOPS = "lockdown: true\nsops: {}\n"
	w.try("a key that someone adds to a Secret is not a change to apply", func(w *world) {
		w.patch(secret("login"), `{"stringData":{"added":"later"}}`)
		w.configured(configWithSecrets, "--dry-run", "--exit-code").ok()
	})
	w.try("a key that is removed from the config stays in its Secret", func(w *world) {
		w.configured(strings.Replace(configWithSecrets, ", password: DB_PASSWORD", "", 1), "--verify=false").ok()
		w.expect(w.secretValue(secret("login"), "password") == "first-password", "the password to stay")
	})
	w.try("a new age key is added beside the old key", func(w *world) {
		secondKey := w.newAgeKey()
		w = w.with("AGE_KEY="+secondKey, "DB_PASSWORD=second-password")
		w.configured(configWithSecrets, "--verify=false").ok()
		w.expectAgeKeys(firstKey, secondKey)
		w.expect(w.secretValue(secret("login"), "password") == "second-password", "a password to be replaced")
		w.configured(configWithSecrets, "--dry-run", "--exit-code").ok()
	})
	w.try("a Secret that is removed from the config stays, and the run says how to delete it", func(w *world) {
		uids := w.uidsOf(secret("login"), secret("sops-age"))
		r := w.configured(withSOPS, "--verify=false").ok()
		w.expectIntact(uids)
		w.expectAgeKeys(firstKey)
		r.finds("warn", "plan.leftover", "kubectl -n flux-system delete secret login")
		if strings.Contains(r.findingsText("warn", "plan.leftover"), "delete secret sops-age") {
			// The user must learn that the root Kustomization now needs this Secret.
			r.finds("warn", "plan.leftover", "delete secret sops-age", "Kustomization")
		}
	})

	w.try("a Secret that cannot be read is not treated as missing", func(w *world) {
		keys := []string{w.newAgeKey()}
		w.with("SOPS_AGE_KEY="+keys[0]).configured(withSOPS, "--verify=false").ok()
		addKey := func(fails func(read int) bool) (*result, string) {
			key := w.newAgeKey()
			failures := w.failReads("/secrets/sops-age", fails)
			defer w.cluster.Intercept(nil)
			r := w.with("SOPS_AGE_KEY="+key).configured(withSOPS, "--verify=false")
			return r.want(failures.Load() > 0, "a read of the Secret to fail"), key
		}

		r, _ := addKey(func(int) bool { return true })
		w.expectAgeKeys(keys...)
		r.refused("cluster.reachable", "sops-age")

		r, key := addKey(func(read int) bool { return read == 1 })
		if r.code == 0 {
			keys = append(keys, key)
		} else {
			r.refused("cluster.reachable", "sops-age")
		}
		w.expectAgeKeys(keys...)
	})
}

// failReads answers the chosen GET requests for one object with status 500, and counts these answers.
// The first read has the number 1.
func (w *world) failReads(pathSuffix string, fails func(read int) bool) *atomic.Int32 {
	var reads, failures atomic.Int32
	w.cluster.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
			isRead := r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, pathSuffix)
			if !isRead || !fails(int(reads.Add(1))) {
				next.ServeHTTP(to, r)
				return
			}
			failures.Add(1)
			http.Error(to, "the storage is not available", http.StatusInternalServerError)
		})
	})
	return &failures
}

func configsThatWereOnlyFound(w *world) {
	w.try("a config that was only found in the folder turns nothing off without --yes", func(w *world) {
		found := w.write("fluxstrap.yaml", "profile: minimal\n")
		defer func() { w.check(os.Remove(found)) }()
		w.expect(w.lockdownIsOn(), "lockdown to be on")
		w.text("install", "--verify=false").exits(2).says("--yes").wroteNothing()
		w.run("install", "-f", found, "--verify=false").ok()
		w.expect(!w.lockdownIsOn(), "-f to turn lockdown off")

		w.configured("sync: {retryInterval: 2m}", "--verify=false").ok()
		w.run("install", "--yes", "--verify=false").ok()
		w.expect(w.field(kustomization(fluxNS), "spec.retryInterval") == "", "--yes to remove the sync settings")
	})
}

func secretValuesInErrors(w *world) {
	w.tryAndRevert("a value from a Secret is not printed when an error quotes it", func(w *world) {
		const pin = "73519046"
		w.apply(manifest(secret("variables"), "stringData: {PIN: '"+pin+"'}"))
		// The descriptions in the CRDs of Flux 2.8 contain ${var}, which is not set.
		skipCRDs := []string{
			"CustomResourceDefinition", ".*",
			set("/metadata/annotations/kustomize.toolkit.fluxcd.io~1substitute", `"disabled"`),
		}
		substitution := slices.Concat(skipCRDs, []string{
			"Kustomization", fluxNS,
			set("/spec/postBuild", `{"substituteFrom": [{"kind": "Secret", "name": "variables"}]}`),
		})
		w.configure(patched(substitution...))
		// Flux must turn the substitution off before the CRDs lose their annotation.
		defer w.configure(patched(skipCRDs...))
		// After the substitution the value is a number, and the API server quotes it in its type error.
		variable := set("/spec/template/spec/containers/0/env/-", `{"name": "PIN", "value": "${PIN}"}`)
		w.commit(patched(append(substitution, "Deployment", "source-controller", variable)...))
		w.request(source(fluxNS))
		w.await("Flux to quote the value", func() bool {
			_, message := w.readyCondition(kustomization(fluxNS))
			return strings.Contains(message, pin)
		})
		for _, args := range [][]string{
			{"install", "--verbose", "--timeout", "20s"},
			{"doctor", "--verbose"},
			{"doctor", "-o", "json"},
			{"verify", "--probe", "passive", "--timeout", "20s"},
		} {
			w.try(strings.Join(args, " "), func(w *world) {
				r := w.text(args...)
				r.want(r.code == 3 || r.code == 4, "a failed check")
				r.want(!strings.Contains(r.stdout+r.stderr, pin), "the value to be masked")
			})
		}
	})
}

func credentialsThatAreNoLongerUsed(w *world) {
	removedOrReported := func(r *result, name string) {
		r.Helper()
		if r.get(secret(name)) != nil {
			r.finds("warn", "plan.leftover", name)
		}
	}
	w.try("after a change of --secret-name, the old Secret is removed or reported", func(w *world) {
		// The user supplies the new key, as on a Git host without an API. fluxstrap never deletes such a key.
		keyFile, _ := w.sshKey("own-key")
		r := w.run("install", "--secret-name", "second-login", "--private-key-file", keyFile, "--verify=false").ok()
		removedOrReported(r, "first-login")
	})
	w.try("after uninstall with --url, the Secret is removed or reported", func(w *world) {
		name := w.field(source(fluxNS), "spec.secretRef.name")
		r := w.with("GIT_PASSWORD="+w.host.Token).run("uninstall", "--url", w.repo.HTTPSURL(), "--yes").ok()
		removedOrReported(r, name)
	})
}
