package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// onlyGit wants a run that has asked nothing of either API.
func (r *result) onlyGit() *result {
	r.Helper()
	for _, request := range r.host.Requests() {
		r.want(!strings.HasPrefix(request.Path, "/api/"), "no request to %s", request.Path)
	}
	return r
}

func (w *world) register(public string, readOnly bool) {
	w.Helper()
	must(w.repo.AddKey(w.Context(), githost.Key{Title: "by hand " + public[len(public)-12:], Key: public, ReadOnly: readOnly}))(w)
}

// withAgent returns the world with an SSH agent, and the public half of the one key in it.
func (w *world) withAgent() (*world, string) {
	w.Helper()
	_, public := w.sshKey("agent")
	keys := agent.NewKeyring()
	w.check(keys.Add(agent.AddedKey{PrivateKey: must(ssh.ParseRawPrivateKey([]byte(w.read("agent"))))(w)}))
	listener := must(net.Listen("unix", filepath.Join(shared.Dir, "agent")))(w)
	w.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(keys, conn) }() // until fluxstrap exits
		}
	}()
	return w.with("SSH_AUTH_SOCK=" + listener.Addr().String()), public
}

func TestGitea(t *testing.T) {
	w := newWorld(t)
	gitea := w.with("FLUXSTRAP_PROVIDER=gitea", "GITHUB_TOKEN=", "GITEA_TOKEN="+w.host.Token, "FLUXSTRAP_PROFILE=minimal")
	w.try("GitHub's token is not sent there", func(w *world) {
		w.preflight("--provider", "forgejo").refused("token.valid", "no token was found", "FORGEJO_TOKEN")
	})
	gitea.try("the SSH port comes from the API", func(w *world) {
		_, port, _ := net.SplitHostPort(w.host.SSHHostname)
		w.with("FLUXSTRAP_SSH_HOSTNAME=").passes().finds("warn", "credential.host-key", "localhost:"+port)
	})
	gitea.step("a protected branch takes a pull request, and the API a deploy key", func(w *world) {
		w.check(w.repo.Protect(w.Context(), "main", githost.Ruleset))
		w.install().refused("repo.protected", "--pull-request")
		w.meanwhile("waiting for the merge", func(string) { w.merge(1, githost.MergeCommit) }, w.target("install", "--pull-request", "--wait")...).
			probed("branch").finds("warn", "credential.host-key", "SHA256:")
		w.expect(len(w.keys()) == 1 && w.keys()[0].ReadOnly && w.get(workload("app")) != nil, "one read-only key, and the workload")
		for _, request := range w.host.Requests() {
			w.expect(!strings.HasPrefix(request.Path, "/api/v3"), "no request to %s", request.Path)
		}
	})
	gitea.step("the key is rotated, and goes with Flux", func(w *world) {
		before := w.keys()[0]
		w.run("rotate", "--verify=false").ok()
		w.expect(len(w.keys()) == 1 && w.keys()[0].Key != before.Key, "one new key")
		w.run("uninstall", "--yes").ok()
		w.expect(len(w.keys()) == 0, "no key")
	})
}

func TestAnyGitServer(t *testing.T) {
	w := newWorld(t).with("GITHUB_TOKEN=", "FLUXSTRAP_HOSTNAME=", "FLUXSTRAP_PROFILE=minimal", "FLUXSTRAP_PATH="+path)
	overSSH, overHTTPS := w.with("FLUXSTRAP_URL="+w.repo.SSHURL()), w.with("FLUXSTRAP_URL="+w.repo.HTTPSURL(), "GIT_PASSWORD="+w.host.Token)
	pending := secret(fluxNS + "-pending")

	w.try("a password does not go to a host that only a file names", func(w *world) {
		w.with("GIT_PASSWORD="+w.host.Token).run("install", "-f", w.write("theirs.yaml", "url: "+w.repo.HTTPSURL())).refused("token.valid", "--hostname")
	})
	w.try("no key is made in a cluster that nobody has named", func(w *world) {
		w.home = w.TempDir()
		w.write("fluxstrap.yaml", "url: "+w.repo.SSHURL())
		w.run("install").exits(2).says("does not say which cluster").wroteNothing()
	})
	var key string
	overSSH.step("with SSH alone, the same key is shown until it is registered", func(w *world) {
		first := w.run("install", "--ssh-key-algorithm", "ed25519").exits(5).finds("pass", "capacity.fit").PublicKey
		key = w.run("install", "--ssh-key-algorithm", "ecdsa").exits(5).PublicKey
		w.expect(strings.HasPrefix(first, "ssh-ed25519 "), "the key that was asked for")
		w.text("install").exits(5).wroteNothing().says("\n"+key+"\n", "write access to "+w.repo.SSHURL())
		w.expect(strings.HasPrefix(key, "ecdsa-") && w.get(secret(fluxNS)) == nil && w.get(controller("source-controller")) == nil, "a key, and no Flux yet")
	})
	overSSH.step("and then serves for the push and for the cluster", func(w *world) {
		w.register(key, false)
		w.run("install").probed("commit").onlyGit()
		w.expect(w.get(pending) == nil && w.get(workload("app")) != nil, "the workload, and no pending Secret")
		w.tidy()
	})
	w.step("the cluster's own address is enough from then on", func(w *world) {
		w.run("doctor", "--provider", "git").ok().finds("pass", "credential.usable")
		w.run("init", "--provider", "git").ok()
		w.run("install", "-f", "fluxstrap.yaml").unchanged()
	})
	overHTTPS.step("rotate waits for a read-only key, and leaves the old one to its owner", func(w *world) {
		w.apply(manifest(pending, fmt.Sprintf("stringData: {identity: %q}", w.stored(fluxNS, "identity")))) // as a killed run leaves it
		w.meanwhile("waiting for the key", func(progress string) {
			w.register(regexp.MustCompile(`read access to \S+ (ecdsa-\S+ \S+)`).FindStringSubmatch(progress)[1], true)
		}, "rotate", "--wait", "--verify=false").ok().onlyGit().says("remove it from the Git host yourself")
		w.expect(len(w.keys()) == 2 && w.get(pending) == nil, "both keys, and no pending Secret")
	})
	overSSH.step("the cluster's key cannot push now, and one in the agent can", func(w *world) {
		w.run("install", "--size", "small").refused("repo.push", "the cluster's key may not push")
		w, public := w.withAgent()
		w.register(public, false)
		r := w.run("install", "--size", "small", "--pull-request").waits().says("the merge of branch fluxstrap-clusters-lab")
		w.expect(must(w.repo.Files(w.Context(), r.PullRequest.Branch))(w)[folder+"fluxstrap-size.yaml"] != "", "the change on its branch")
	})
	overHTTPS.step("a token takes the key's place", func(w *world) {
		w.run("install", "--auth", "token", "--username", "deployer", "--verify=false").ok().onlyGit()
		w.expect(w.field(source(fluxNS), "spec.url") == w.repo.HTTPSURL() && w.stored(fluxNS, "username") == "deployer", "HTTPS, under that name")
	})
}
