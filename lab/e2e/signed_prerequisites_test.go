package e2e

import (
	"fmt"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/charts"
)

func TestAPrerequisiteInGitNeedsATrustedCommit(t *testing.T) {
	w := newWorld(t).withPublishedReleases()
	key, public := w.sshKey("signing")
	w.write("signers.pub", public)
	w = w.with("FLUXSTRAP_SSH_SIGNING_KEY_FILE=" + key)

	w.step("a chart is judged by the keys of its own GitRepository", func(w *world) {
		const releases = path + "/releases.yaml"
		all := charts.Service("dns").In("charts/dns")
		all[releases] = manifest(secret("authors"), fmt.Sprintf("stringData: {dev.sshpub: %q}", public)) +
			manifest(source("charts"), "spec: {interval: 1h, url: '"+w.repo.HTTPSURL()+"', ref: {branch: main}, "+
				"verify: {secretRef: {name: authors}}}") +
			manifest(chartRelease("dns"),
				"spec: {interval: 1h, chart: {spec: {chart: charts/dns, sourceRef: {kind: GitRepository, name: charts}}}}")
		w.commit(all)
		config := w.write("chart.yaml", "prerequisites: [{helmRelease: flux-system/dns}]")
		w.install("-f", config).refused("prerequisite.source", "GitRepository flux-system/charts", w.head()[:7])
		w.signHead(key)
		w.install("-f", config, "--dry-run").ok().plans("install", "flux-system/dns")
		w.commit(files{"bootstrap/first.yaml": configMap("first")}, releases)
	})
	w.step("the first install signs the commit that Flux verifies", func(w *world) {
		w.configured("profile: minimal\nsignedCommits: {publicKeys: signers.pub}\nprerequisites: [{path: bootstrap}]").ok()
		w.expect(w.get(workload("first")) != nil, "the folder to be applied")
	})
	w.step("a folder is not applied from a commit that Flux rejects", func(w *world) {
		w.commit(files{"bootstrap/second.yaml": configMap("second")})
		w.run("install").refused("prerequisite.source", "folder bootstrap", w.head()[:7], "git commit --allow-empty -S")
		w.request(source(fluxNS))
		w.awaitReady(source(fluxNS), "False")
	})
	w.step("it is applied once that commit is reviewed", func(w *world) {
		w.signHead(key)
		w.sync()
		w.run("install", "--verify=false").ok()
		w.expect(w.get(workload("second")) != nil, "the folder to be applied")
	})
}
