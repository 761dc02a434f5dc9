package e2e

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// signHead pushes an empty commit that is signed with an SSH key, as the fix of sync.signature says.
func (w *world) signHead(key string) {
	w.Helper()
	clone := w.TempDir()
	url := strings.Replace(w.repo.HTTPSURL(), "://", "://git:"+w.host.Token+"@", 1)
	for _, args := range [][]string{
		{"clone", url, "."},
		{
			"-c", "gpg.format=ssh", "-c", "user.signingKey=" + key,
			"-c", "user.name=Dev", "-c", "user.email=dev@example.com",
			"commit", "--allow-empty", "-S", "-m", "Reviewed",
		},
		{"push"},
	} {
		git := w.with("PATH="+os.Getenv("PATH"), "GIT_SSL_CAINFO="+w.host.CAFile).command("git", args...)
		git.Dir = clone
		w.exec(git, nil).ok()
	}
}

// commitAtWrite runs fluxstrap, and makes an unsigned commit after the first of its writes that matches.
func (w *world) commitAtWrite(matches func(traffic.Request) bool, content files, args ...string) *result {
	w.Helper()
	var once sync.Once
	hook := func(write traffic.Request) {
		if matches(write) {
			once.Do(func() { w.commit(content) })
		}
	}
	w.host.OnWrite(hook)
	w.cluster.OnWrite(hook)
	defer w.host.OnWrite(nil)
	defer w.cluster.OnWrite(nil)
	return w.run(args...)
}

func TestAnUntrustedCommitStaysOutOfTheCluster(t *testing.T) {
	w := newWorld(t)
	key, public := w.sshKey("signing")
	w.write("signers.pub", public)
	w = w.with("FLUXSTRAP_SSH_SIGNING_KEY_FILE="+key, "FLUXSTRAP_VERSION=v2.9.5")
	w.configured("profile: minimal\nsignedCommits: {publicKeys: signers.pub}").probed("commit")
	takesLease := func(write traffic.Request) bool { return strings.Contains(write.Path, "/leases") }

	w.step("no command signs on top of it", func(w *world) {
		w.commit(files{path + "/forged.yaml": configMap("forged")})
		head := w.head()
		w.run("install", "--interval", "2m").refused("sync.signature", head[:7], "git commit --allow-empty -S")
		w.run("install", "--interval", "2m", "--allow", "sync.follows").refused("sync.signature")
		w.run("install", "--interval", "2m", "--pull-request").refused("sync.signature")
		w.run("uninstall", "--remove-files", "--yes").refused("sync.signature")
		w.run("verify", "--probe", "commit").refused("probe.safe", head[:7])
		w.run("verify").named("sync.fetch", "signature")
		w.run("rotate").named("sync.fetch", "signature")
		w.expect(w.head() == head && w.get(workload("forged")) == nil, "no commit, and nothing forged in the cluster")
	})
	w.step("nor does a run on another cluster of the branch", func(w *world) {
		edge := w.onCluster(cluster.Options{}).with("FLUXSTRAP_PROFILE=minimal")
		edge.install("--path", "clusters/edge").refused("sync.signature", w.head()[:7])
		edge.with("FLUXSTRAP_SSH_SIGNING_KEY_FILE=").install("--path", "clusters/edge", "--dry-run").ok()
	})
	w.step("no repair applies it, also if it turns the verification off", func(w *world) {
		const patches = folder + "fluxstrap-signed-commits.yaml"
		before := w.files()
		w.edit(folder+"gotk-components.yaml", "--log-level=info", "--log-level=info\n        - --concurrent=7")
		w.run("install").refused("sync.signature", "would apply")
		w.commit(before)
		w.edit(patches, "kind: GitRepository\n  name: flux-system", "kind: GitRepository\n  name: none")
		w.run("install").refused("sync.signature", "spec.verify", "kubectl -n flux-system patch")
		w.commit(before)
		w.commit(nil, path+"/forged.yaml")
	})
	w.step("a signed head is built on", func(w *world) {
		w.signHead(key)
		w.run("install", "--interval", "2m").probed("commit")
	})
	w.step("a commit between the plan and the push is not", func(w *world) {
		w.commitAtWrite(takesLease, files{"README.md": "one"}, "install", "--interval", "3m").
			exits(3).finds("fail", "sync.signature")
		w.expect(w.log()[0].Signature == "", "no commit on top")
		w.signHead(key)
		w.commitAtWrite(takesLease, files{"README.md": "two"}, "verify").named("sync.signature")
		w.expect(w.log()[0].Signature == "", "no probe on top")
	})
}

func TestOldEvidenceIsNotTrusted(t *testing.T) {
	w := newWorld(t).installed("--interval", "1h")
	repaired := func(w *world, field string) {
		w.Helper()
		w.run("install", "--dry-run", "--exit-code").exits(6).plans("update", "GitRepository", "loses "+field)
		w.run("install", "--verify=false").ok()
		w.expect(w.field(source(fluxNS), field) == "", "no %s", field)
		w.run("install").unchanged()
		w.run("doctor").ok().finds("pass", "flux.drift")
	}

	w.step("a field that blocks the commit that removes it", func(w *world) {
		_, public := w.sshKey("unused")
		w.apply(manifest(secret("signers"), "stringData: {unused.sshpub: '"+public+"'}"))
		w.commit(patched("GitRepository", fluxNS, set("/spec/verify", `{"secretRef": {"name": "signers"}}`)))
		w.sync()
		w.awaitReady(source(fluxNS), "False")
		w.commit(fluxKustomization(""))
		w.run("doctor").exits(4).finds("warn", "flux.drift", "spec.verify, which Git no longer has")
		repaired(w, "spec.verify")
	})
	w.step("a field that someone has set", func(w *world) {
		w.patchAs("release-bot", source(fluxNS), `{"spec":{"proxySecretRef":{"name":"gone"}}}`)
		w.awaitReady(source(fluxNS), "False")
		w.run("doctor").finds("warn", "flux.drift", "spec.proxySecretRef", "release-bot")
		repaired(w, "spec.proxySecretRef")
	})
	w.step("a move to another SSH host", func(w *world) {
		old := w.keys()[0]
		mirror := *w
		mirror.repo = must(w.host.CreateRepo(w.Context(), githost.RepoOptions{Name: "platform", Files: w.files()}))(w)
		address := strings.Replace(w.host.SSHHostname, "127.0.0.1", "localhost", 1)
		move := []string{"--ssh-hostname", address, "--verify=false", "--timeout", "40s"}
		mirror.install(move...).refused("sync.target")
		mirror.install(append(move, "--allow", "sync.target")...).ok().plans("create", "deploy key").
			finds("warn", "plan.leftover", "stays valid for "+w.repo.SSHURL())
		w.expect(len(mirror.keys()) == 1 && w.keys()[0] == old, "a new key, and the old one")
		mirror.syncs()

		// fluxstrap cannot list the keys of a plain Git server.
		back := []string{
			"install", "--url", w.repo.HTTPSURL(), "--path", path, "--ssh-hostname", w.host.SSHHostname,
			"--allow", "sync.target", "--verify=false",
		}
		plain := w.with("GIT_PASSWORD="+w.host.Token, "FLUXSTRAP_HOSTNAME=", "FLUXSTRAP_SSH_HOSTNAME=")
		w.patch(secret(fluxNS), `{"stringData":{"known_hosts":`+strconv.Quote(knownHostsOf(w, address))+`}}`)
		shown := plain.run(back...).exits(5).PublicKey
		must(w.repo.AddKey(w.Context(), githost.Key{Title: "by hand", Key: shown, ReadOnly: true}))(w)
		plain.run(back...).ok()
		w.syncs()
	})
}

// knownHostsOf returns the lines of the cluster's known_hosts that are for one address.
func knownHostsOf(w *world, address string) (lines string) {
	host, _, _ := strings.Cut(address, ":")
	for line := range strings.Lines(w.secretValue(secret(fluxNS), "known_hosts")) {
		if strings.Contains(line, host) {
			lines += line
		}
	}
	return lines
}

func TestAnUpgradeBehindATag(t *testing.T) {
	w := newWorld(t).withPublishedReleases()
	w.installed("--version", "v2.8.3", "--interval", "1h")
	w.commit(patched("GitRepository", fluxNS, set("/spec/ref/semver", `"1.x"`)))
	w.check(w.repo.Tag(w.Context(), "1.0.0", w.branch()))
	w.sync()
	version := func() string { return w.get(controller("source-controller")).GetLabels()["app.kubernetes.io/version"] }

	upgrade := []string{"install", "--version", "v2.8.8"}
	w.run(upgrade...).refused("sync.follows", "--allow sync.follows")
	upgrade = append(upgrade, "--allow", "sync.follows")
	w.run(upgrade...).exits(5).says("make a tag on commit " + w.head()[:7])
	w.run(upgrade...).exits(5).finds("warn", "sync.follows", "which has Flux v2.8.3")
	w.expect(version() == "v2.8.3", "the old version, until the tag is there")

	w.check(w.repo.Tag(w.Context(), "1.1.0", w.branch()))
	w.run(append(upgrade, "--verify=false")...).ok()
	w.expect(version() == "v2.8.8", "the new version")
}
