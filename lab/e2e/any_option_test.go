package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
)

// optionsLeftOut are the only keys of the config that the test never draws.
var optionsLeftOut = []string{
	"allow",    // It permits a loss.
	"clusters", // A fleet needs more clusters.
	// These keys point fluxstrap or the controllers at another host.
	"repo", "url", "hostname", "sshHostname", "manifests", "registry", "proxy", "webhook", "clusterDomain",
}

// optionsThatSelectFiles decide which files Flux reads. Every second draw contains one of them.
var optionsThatSelectFiles = []string{"branch", "path", "sparseCheckout", "sync", "patches"}

// plausibleWords are paths, branches, files, objects and namespaces that exist in the test.
var plausibleWords = []string{
	path, path + "/flux-system", "clusters", "apps", "infra", "db",
	"main", "next", "shop.yaml", "web.yaml", "README.md", "shop", "login", "default", fluxNS,
}

// betterValues are for keys where a plausible word is nearly always invalid, or would only crash a controller.
func betterValues() map[string][]any {
	patch := func(kind, name, pointer, value string) any {
		target := map[string]any{"kind": kind, "name": name}
		return map[string]any{"target": target, "patch": "[" + set(pointer, value) + "]"}
	}
	return map[string][]any{
		"branch":         {"next", "missing"},
		"path":           {"clusters", "clusters/other", "apps"},
		"sparseCheckout": {path, path + "/flux-system", "clusters", "apps"},
		"sync.ignore":    {"shop.yaml", "web.yaml", "db/namespace.yaml", "/infra/", "*.md"},
		"patches": {
			patch("GitRepository", fluxNS, "/spec/ignore", `"api.yaml"`),
			patch("GitRepository", fluxNS, "/spec/ref/branch", `"next"`),
			patch("Kustomization", fluxNS, "/spec/path", `"./`+path+`/flux-system"`),
			patch("Kustomization", fluxNS, "/spec/targetNamespace", `"default"`),
			patch("Deployment", "source-controller", "/spec/revisionHistoryLimit", "3"),
		},
		"interval":                      {"20s", "45s"},
		"authorEmail":                   {"flux@example.com"},
		"sshRSABits":                    {2048},
		"storage.size":                  {"1Gi"},
		"shards":                        {"tenants"},
		"controllers keys":              {"source-controller", "kustomize-controller"},
		"controllers.*.args":            {"--concurrent=3"},
		"controllers.*.env":             {map[string]any{"TZ": "UTC"}},
		"controllers.*.limits.cpu":      {"2"},
		"controllers.*.limits.memory":   {"2Gi"},
		"controllers.*.requests.cpu":    {"50m"},
		"controllers.*.requests.memory": {"128Mi"},
		"secrets.name":                  {"login", "sops-age", fluxNS},
		"secrets.namespace":             {"db", fluxNS},
		"secrets.fromVariables":         {map[string]any{"password": "SOME_VALUE"}},
		"configMaps.name":               {"shop", "web", "settings"},
		"configMaps.namespace":          {"default", fluxNS},
		"configMaps.fromVariables":      {map[string]any{"greeting": "SOME_VALUE"}},
		"sops.ageKeyVariable":           {"SOPS_AGE_KEY"},
		"alerts.addressVariable":        {"SOME_VALUE"},
		"commitStatus.tokenVariable":    {"SOME_VALUE"},
	}
}

// The options come from the schema of the config, so a new option is tested without a change to this test.
func TestNoOptionLosesAWorkload(t *testing.T) {
	w := newWorld(t)
	w.commit(nestedWorkloads())
	w.installed()
	w.awaitObjects(nestedObjects()...)
	w.commitOn("next", nil, path+"/infra.yaml", "apps/web.yaml")
	w = w.withoutOtherHosts().with("SOME_VALUE=some-value", "SOPS_AGE_KEY="+w.newAgeKey())
	uids := w.uidsOf(nestedObjects()...)

	schema := readConfigSchema(t)
	options := slices.DeleteFunc(slices.Sorted(maps.Keys(schema.Properties)), func(key string) bool {
		return slices.Contains(optionsLeftOut, key)
	})
	random := rand.New(rand.NewPCG(1, 1))
	generator := valueGenerator{TB: t, random: random, words: plausibleWords, better: betterValues()}

	// A change to the schema changes the draws. So the test draws more if it has not yet seen both outcomes.
	wanted := scaled(8, 60)
	var lossesRefused, changesAccepted int
	for draw := 1; draw <= wanted || lossesRefused == 0 || changesAccepted == 0; draw++ {
		w.expect(draw <= 3*wanted, "both outcomes, but saw %d refused losses and %d accepted changes",
			lossesRefused, changesAccepted)
		keys := []string{pick(random, options...), pick(random, options...)}
		if draw%2 == 0 {
			keys[1] = pick(random, optionsThatSelectFiles...)
		}
		config := map[string]any{"repo": w.repo.FullName(), "path": path, "verify": false}
		for _, key := range keys {
			config[key] = generator.value(key, schema.Properties[key])
		}
		w.step(fmt.Sprintf("draw %d sets %s and %s", draw, keys[0], keys[1]), func(w *world) {
			r := w.installWithoutLoss(string(must(json.Marshal(config))(w)), uids)
			if r.findingsText("fail", "plan.deletes")+r.findingsText("fail", "sync.target") != "" {
				lossesRefused++
			}
			if r.code == 0 && len(r.Changes) > 0 {
				changesAccepted++
			}
		})
	}
	w.Logf("%d losses were refused, and %d changes were accepted", lossesRefused, changesAccepted)
}

// installWithoutLoss checks that a config is refused, or that Flux keeps every workload and goes on syncing.
func (w *world) installWithoutLoss(config string, uids map[ref]string) *result {
	w.Helper()
	w.Log(config)
	before := w.installedState()
	r := w.run("install", "-f", w.write("config.yaml", config), "--timeout", "60s")
	w.Log("exit code", r.code, r.Errors)
	switch r.code {
	case 2, 3, 5:
		after := w.installedState()
		r.want(after == before, "no change, but saw\n%s\nbecome\n%s", before, after)
	case 0:
		w.expectIntact(uids)
		w.syncs()
		// The nested Kustomizations prune only after they have seen the new revision.
		w.reconcileNow(kustomization("apps"), kustomization("infra"), kustomization("db"))
	default:
		r.want(false, "success or a refusal")
	}
	w.expectIntact(uids)
	return r
}

// installedState describes what a refused run must leave unchanged.
func (w *world) installedState() string {
	w.Helper()
	state := fmt.Sprintln("head", w.head(), "keys", w.keys())
	for _, object := range []ref{
		source(fluxNS), kustomization(fluxNS), controller("source-controller"), controller("kustomize-controller"),
	} {
		state += fmt.Sprintln(object, w.field(object, "spec"))
	}
	if name := w.field(source(fluxNS), "spec.secretRef.name"); name != "" {
		state += fmt.Sprintln(name, w.field(secret(name), "data"))
	}
	return state
}

// withoutOtherHosts sends every HTTP request that would leave loopback to a proxy, which fails the test.
func (w *world) withoutOtherHosts() *world {
	proxy := httptest.NewServer(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		w.Errorf("a request for %s: add the option that caused it to optionsLeftOut", r.Host)
		to.WriteHeader(http.StatusForbidden)
	}))
	w.Cleanup(proxy.Close)
	return w.with("HTTPS_PROXY="+proxy.URL, "HTTP_PROXY="+proxy.URL)
}
