package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// fleet returns a world for each name, all on one repository. The first one's kubeconfig has a context for each.
func (w *world) fleet(names ...string) []*world {
	w.Helper()
	worlds, merged, apps := []*world{w}, clientcmdapi.NewConfig(), files{}
	for i, name := range names {
		if i > 0 {
			worlds = append(worlds, w.onCluster(cluster.Options{}))
		}
		own := must(clientcmd.LoadFromFile(worlds[i].cluster.Kubeconfig))(w)
		context := own.Contexts[own.CurrentContext]
		merged.Clusters[name], merged.AuthInfos[name] = own.Clusters[context.Cluster], own.AuthInfos[context.AuthInfo]
		merged.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
		apps["clusters/"+name+"/app.yaml"] = configMap(name)
	}
	merged.Contexts["alias"] = merged.Contexts[names[0]]
	w.commit(apps)
	kubeconfig := filepath.Join(w.home, "kubeconfig")
	w.check(clientcmd.WriteToFile(*merged, kubeconfig))
	worlds[0] = w.with("KUBECONFIG=" + kubeconfig)
	return worlds
}

// outcomes wants the clusters, each as name=outcome.
func (r *result) outcomes(want string) *result {
	r.Helper()
	var got []string
	for _, c := range r.Clusters {
		c.world, c.args, c.code, c.stderr = r.world, r.args, c.ExitCode, r.stderr
		got = append(got, c.Cluster+"="+c.Outcome)
	}
	r.Outcome = "" // shows the whole document
	return r.want(strings.Join(got, " ") == want, "%s, but got %s", want, got)
}

func TestAFleetBehindAProtectedBranch(t *testing.T) {
	clusters := newWorld(t).fleet("staging", "eu", "us")
	w, _ := clusters[0].asApp(githost.AppOptions{Contents: githost.Write, PullRequests: githost.Write})
	w.check(w.repo.Protect(w.Context(), "main", githost.Ruleset))
	w.host.DisableDeployKeys(true)
	config := func(w *world, staging, us string) string {
		return w.write("fleet.yaml", fmt.Sprintf(`repo: %s
auth: github-app
pullRequest: true
profile: minimal
clusters:
  - {name: eu, wave: 2}
  - {name: staging, %s}
  - {name: us, wave: 2, %s}
`, w.repo.FullName(), staging, us))
	}
	untouched := func(w *world) {
		w.Helper()
		for _, c := range clusters {
			w.expect(len(c.cluster.Writes()) == 0, "no write to a cluster, but saw %v", c.cluster.Writes())
		}
	}

	w.try("one cluster's refusal changes none", func(w *world) {
		r := w.run("install", "-f", config(w, "", "context: alias")).exits(3).wroteNothing().outcomes("staging=skipped eu=skipped us=refused")
		r.Clusters[2].finds("fail", "fleet.conflict", "same cluster as staging")
		untouched(w)
	})
	w.step("one request holds all three", func(w *world) {
		w.text("install", "-f", config(w, "size: small", "")).exits(5).says("CLUSTER", "3 clusters: 3 waiting.", "/pull")
		pulls := w.pulls()
		w.expect(len(pulls) == 1 && containsAll(pulls[0].Body, []string{"clusters/staging/flux-system/fluxstrap-size.yaml", "clusters/eu/", "clusters/us/"}), "one request: %v", pulls)
		untouched(w)
	})
	w.step("a cluster that leaves the plan leaves the request, also under a reviewer's commit", func(w *world) {
		branch := w.pulls()[0].Head
		must(w.repo.Commit(w.Context(), branch, githost.Change{Message: "Add a note", Files: files{"NOTES.md": "ours\n"}}))(w)
		w.run("install", "-f", config(w, "size: small", "pullRequest: false, allow: [repo.protected]")).exits(5)
		proposed := must(w.repo.Files(w.Context(), branch))(w)
		w.expect(proposed["NOTES.md"] != "" && proposed["clusters/us/flux-system/gotk-sync.yaml"] == "", "the note, and nothing for us")
		config(w, "size: small", "")
	})
	w.step("its merge takes all to verified, a wave at a time", func(w *world) {
		r := w.meanwhile("waiting for the merge", func(string) { w.merge(1, githost.MergeCommit) }, "install", "-f", "fleet.yaml", "--wait").
			ok().outcomes("staging=done eu=done us=done")
		for i, c := range r.Clusters {
			c.probed("branch")
			w.expect(clusters[i].get(workload(c.Cluster)) != nil && clusters[i].field(source(fluxNS), "spec.provider") == "github", "%s to sync by the App", c.Cluster)
		}
		r.want(strings.LastIndex(r.stderr, "staging: ") < strings.Index(r.stderr, "eu: applying"), "the first wave to end before the second")
		w.expect(clusters[0].cpu("source-controller") != clusters[1].cpu("source-controller"), "staging's own size")
		w.expect(len(w.keys()) == 0 && len(w.pulls()) == 1, "no deploy key, and no second request")
	})
	w.try("a change to running clusters is proposed a wave at a time", func(w *world) {
		w.run("install", "-f", config(w, "size: small, interval: 2m", "interval: 2m")).exits(5).outcomes("staging=waiting eu=skipped us=skipped")
		w.expect(!strings.Contains(w.pulls()[1].Body, "clusters/us"), "only the first wave in %s", w.pulls()[1].Body)
	})
	w.try("a wave that fails stops the next, and doctor still sees all", func(w *world) {
		clusters[0].stop("kustomize-controller")
		w.run("verify", "-f", "fleet.yaml").exits(4).outcomes("staging=not-syncing eu=skipped us=skipped")
		w.run("doctor", "-f", "fleet.yaml").exits(4).outcomes("staging=not-syncing eu=done us=done")
	})
	w.step("one cluster can be picked", func(w *world) {
		w.run("verify", "-f", "fleet.yaml", "--cluster-name", "us", "--probe", "passive").ok().outcomes("us=done")
		w.run("uninstall", "-f", "fleet.yaml").exits(2).says("--cluster-name")
		w.run("uninstall", "-f", "fleet.yaml", "--cluster-name", "eu", "--dry-run").ok().plans("delete", "Secret/flux-system/flux-system")
	})
}

func TestRunsThatPushAtOnceAllLand(t *testing.T) {
	onlyInLongRun(t, "it needs eight clusters, and TestTwoInstallsAtOnce covers two")
	names := strings.Fields("a b c d e f g h")
	w := newWorld(t).fleet(names...)[0]
	before := len(w.log())
	runs, outputs := make([]*exec.Cmd, len(names)), make([]strings.Builder, len(names))
	for i, name := range names {
		runs[i] = w.command(binary, "install", "--repo", w.repo.FullName(), "--context", name, "--path", "clusters/"+name, "--profile", "minimal")
		runs[i].Stdout, runs[i].Stderr = &outputs[i], &outputs[i]
		w.check(runs[i].Start())
	}
	for i, run := range runs {
		w.expect(run.Wait() == nil, "%s to succeed:\n%s", names[i], &outputs[i])
	}
	log, all := w.log(), w.files()
	w.expect(len(log) == before+len(names)*3 && len(w.keys()) == len(names), "every commit and key, and none twice: %v", log)
	w.expect(!slices.ContainsFunc(names, func(name string) bool { return all["clusters/"+name+"/flux-system/gotk-sync.yaml"] == "" }), "each cluster's files")
	w.tidy()
}
