package e2e

import (
	"bufio"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
	labrelease "github.com/fluxstrap/fluxstrap/lab/release"
)

func TestInstallOnASmallNode(t *testing.T) {
	w := newWorld(t, cluster.SmallBusyNode())
	w.try("a profile that does not fit is refused, with those that do", func(w *world) {
		w.text(w.target("install", "--profile", "full")...).exits(3).wroteNothing().
			says("capacity.fit", "750m of 1000m requested, 250m free; Flux needs 550m", "--size small (150m)", "--profile minimal (150m)", "Nothing was changed.")
	})
	w.try("a dry run shows the plan, and writes nothing", func(w *world) {
		w.install("--profile", "minimal", "--dry-run", "--exit-code").exits(6).wroteNothing().
			plans("create", folder+"gotk-sync.yaml", "+  url: "+w.repo.SSHURL()).plans("create", "read-only deploy key").plans("create", "Deployment/flux-system/source-controller")
	})
	w.step("minimal takes one commit, and a probe in and out", func(w *world) {
		r := w.install("--profile", "minimal").probed("commit")
		r.want(len(r.Probe.Hops) == 6, "the time of each hop")
		log, keys := w.log(), w.keys()
		w.expect(len(log) == 4 && strings.HasPrefix(log[2].Message, "Add Flux v2.8.8") && !strings.Contains(log[2].Message, "[skip ci]"), "one commit for Flux: %v", log)
		w.expect(strings.Contains(log[0].Message, "[skip ci]") && strings.Contains(log[1].Message, "[skip ci]"), "the probe to skip CI: %v", log)
		w.expect(len(keys) == 1 && keys[0].ReadOnly && strings.Contains(keys[0].Title, w.uid(namespace("kube-system"))), "one read-only key with the cluster's identity: %v", keys)
		w.expect(w.field(source(fluxNS), "spec.url") == w.repo.SSHURL() && w.get(workload("app")) != nil, "the workload, fetched over SSH")
		w.expect(len(w.files()) == 5, "the user's two files and Flux's three")
		w.tidy()
	})
	w.try("a second run changes nothing, also with a token that can only read", func(w *world) {
		w.install("--profile", "minimal").unchanged().probed("passive", "nothing changed")
		reader := w.withToken(githost.Grant{Kind: githost.FineGrained, Contents: githost.Read})
		reader.run("install").unchanged().finds("unknown", "repo.push")
		reader.run("install", "--dry-run", "--exit-code").ok().wroteNothing()
		reader.run("install", "--dry-run", "--size", "small").ok().wroteNothing().plans("create", "fluxstrap-size.yaml")
	})
	w.try("the flux CLI changes nothing after us", func(w *world) { w.sameAfterFluxCLI(twoControllers) })
	w.step("verify names a controller that is stopped", func(w *world) {
		w.check(w.cluster.Freeze("kustomize-controller"))
		w.run("verify", "--timeout", "8s").named("sync.timeout", "kustomize-controller did not apply the probe", "last seen")
		w.run("verify", "--probe", "passive", "--timeout", "8s").named("sync.timeout", "kustomize-controller did not apply")
		w.tidy()
		w.check(w.cluster.Thaw("kustomize-controller"))
		w.sync()
		w.stop("kustomize-controller")
		w.run("verify").named("controller.running", "kustomize-controller is stopped").wroteNothing()
		w.run("verify", "--probe", "passive").named("controller.running", "kustomize-controller is stopped")
	})
}

func (w *world) sameAfterFluxCLI(args ...string) {
	w.Helper()
	head, keys, data := w.head(), w.keys(), w.field(secret(fluxNS), "data")
	w.fluxBootstrap(args...).ok()
	w.expect(head == w.head() && slices.Equal(keys, w.keys()) && data == w.field(secret(fluxNS), "data"), "the head, the keys and the Secret to stay")
}

func TestInstallWithAToken(t *testing.T) {
	w := newWorld(t)
	holds := func(w *world, key string) bool {
		return w.get(secret(fluxNS)).Object["data"].(map[string]any)[key] != nil
	}
	w.step("the token is stored, and no key is made", func(w *world) {
		w.install("--profile", "minimal", "--token-auth").probed("commit")
		w.expect(len(w.keys()) == 0 && w.field(source(fluxNS), "spec.url") == w.repo.HTTPSURL(), "HTTPS, and no key")
		w.run("install").unchanged()
		w.sameAfterFluxCLI(twoControllers, "--token-auth")
	})
	next := w.withToken(githost.Grant{Scopes: []string{"repo"}})
	next.step("a token that works is not overwritten, but it can be rotated", func(next *world) {
		before := w.field(secret(fluxNS), "data.password")
		next.run("install", "--auth", "token").unchanged()
		w.run("rotate").refused("credential.usable", "already has this token")
		next.run("rotate", "--verify=false").ok()
		w.expect(w.field(secret(fluxNS), "data.password") != before, "a new token")
	})
	w.step("a revoked token is replaced only when the user says so", func(w *world) {
		w.check(w.host.RevokeToken(w.Context(), strings.TrimPrefix(next.env[0], "GITHUB_TOKEN=")))
		w.run("install").refused("credential.usable", "--auth token")
		w.run("install", "--auth", "token", "--verify=false").ok()
	})
	w.try("its kind does not change under others that use the Secret", func(w *world) {
		w.apply(manifest(source("other"), "spec: {interval: 1h, url: "+w.repo.HTTPSURL()+", secretRef: {name: flux-system}}"))
		w.run("install", "--auth", "deploy-key").refused("credential.shared", "GitRepository/flux-system/other")
		w.remove(source("other"))
	})
	w.step("from token to key and back, the Secret holds one kind", func(w *world) {
		w.run("install", "--auth", "deploy-key", "--verify=false").ok()
		w.expect(holds(w, "identity") && !holds(w, "password") && len(w.keys()) == 1, "only a key")
		w.run("install", "--auth", "token").probed("commit")
		w.expect(!holds(w, "identity") && holds(w, "password") && len(w.keys()) == 0, "only a token")
	})
}

// example returns the path of a config in configs/.
func example(t testing.TB, name string) string { return must(filepath.Abs("../../configs/" + name))(t) }

func TestInstallFromAConfig(t *testing.T) {
	w := newWorld(t, cluster.SmallBusyNode())
	config := strings.ReplaceAll(string(must(os.ReadFile(example(t, "ci.yaml")))(t)), "acme/fleet", w.repo.FullName())
	w.write("fluxstrap.yaml", config)
	w.try("a config that was only found is no consent", func(w *world) {
		w.run("install").exits(2).says("--yes").wroteNothing()
	})
	w.step("auto lowers the size, and keeps it", func(w *world) {
		r := w.run("install", "-f", "fluxstrap.yaml").probed("commit").finds("pass", "flux.profile", "standard", "size small", "does not fit")
		r.want(len(r.Plan.Components) == 4 && w.log()[0].AuthorName == "Fleet CI", "four controllers, and the config's author")
		w.expect(w.cpu("helm-controller") == "25m", "lowered requests")
		w.run("install", "-f", "fluxstrap.yaml").unchanged()
		w.sameAfterFluxCLI()
	})
}

func TestInstallInsideACloneOnATerminal(t *testing.T) {
	w := newWorld(t)
	for _, args := range [][]string{{"init", "-q"}, {"remote", "add", "origin", w.repo.HTTPSURL()}} {
		w.exec(w.command(must(exec.LookPath("git"))(t), args...), nil).ok()
	}
	w.try("with no terminal, it asks for flags", func(w *world) {
		w.run("install").exits(2).says("--path clusters/lab").wroteNothing()
		w.run("install", "--path", path).exits(2).says("--repo").wroteNothing()
	})
	w.try("no leaves all as it was", func(w *world) {
		code, screen := w.onTerminal([]string{"install", "--profile", "minimal"}, "[clusters/lab]: ", "", "[y/N]: ", "n")
		w.expect(code == 3 && len(w.keys()) == 0 && w.get(namespace(fluxNS)) == nil, "a refusal, but got %d:\n%s", code, screen)
		w.expect(strings.Contains(screen, "Cluster folders in the repository: clusters/lab"), "the folders that exist:\n%s", screen)
	})
	w.step("yes installs", func(w *world) {
		code, screen := w.onTerminal([]string{"install", "--profile", "minimal"}, "[clusters/lab]: ", "", "(25 objects)? [y/N]: ", "y")
		w.expect(code == 0 && strings.Contains(screen, "a commit reached the cluster") && strings.Contains(screen, "\x1b[32m"), "success in colour, but got %d:\n%s", code, screen)
		plain := regexp.MustCompile(`\x1b\[[0-9;]*[a-zA-Z]`).ReplaceAllString(screen, "")
		for line := range strings.FieldsFuncSeq(plain, func(r rune) bool { return r == '\r' || r == '\n' }) {
			w.expect(utf8.RuneCountInString(line) <= 80, "no line wider than the terminal: %s", line)
		}
		w.Log(plain)
	})
	w.step("rotate shows its plan, asks, and does not ask with --yes", func(w *world) {
		before := w.keys()[0].Key
		w.run("rotate", "--dry-run").ok().plans("create", "deploy key").plans("delete", "deploy key").wroteNothing()
		code, screen := w.onTerminal([]string{"rotate"}, "credential of cluster lab? [y/N]: ", "n")
		w.expect(code == 3 && w.keys()[0].Key == before, "the same key, but got %d:\n%s", code, screen)
		code, screen = w.onTerminal([]string{"rotate", "--yes", "--verify=false"})
		w.expect(code == 0 && w.keys()[0].Key != before, "a new key, but got %d:\n%s", code, screen)
	})
}

// onTerminal runs fluxstrap on a terminal of 80 columns. The dialogue is prompts and answers in turn.
func (w *world) onTerminal(args []string, dialogue ...string) (code int, screen string) {
	w.Helper()
	cmd := w.with("TERM=xterm").command(binary, args...)
	terminal := must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80}))(w)
	defer func() { w.check(terminal.Close()) }()
	for reader := bufio.NewReader(terminal); ; {
		b, err := reader.ReadByte()
		if err != nil { // the program has closed its side
			break
		}
		screen += string([]byte{b})
		if strings.HasSuffix(screen, "]: ") {
			w.expect(len(dialogue) > 0 && strings.HasSuffix(screen, dialogue[0]), "the prompts %q, but saw:\n%s", dialogue, screen)
			must(io.WriteString(terminal, dialogue[1]+"\n"))(w)
			dialogue = dialogue[2:]
		}
	}
	_ = cmd.Wait() // the exit code tells
	return cmd.ProcessState.ExitCode(), screen
}

// One cluster takes each kind of repository in turn, with an uninstall between.
func TestRepositoriesOfEveryShape(t *testing.T) {
	w := newWorld(t)
	uninstall := func(w *world) { w.run("uninstall", "--yes").ok() }
	w.step("default branch master, a Windows path, and the manifests of a flux CLI", func(w *world) {
		w = w.withRepo(githost.RepoOptions{DefaultBranch: "master", Files: starter(nil)}).with("FLUXSTRAP_VERSION=", "FLUXSTRAP_MANIFESTS=")
		w.run("install", "--repo", w.repo.HTTPSURL(), "--path", `.\clusters\lab\`, "--profile", "MINIMAL", "--flux-binary", shared.Tools.Flux, "--verify=false").ok()
		w.expect(w.field(source(fluxNS), "spec.ref.branch") == "master" && w.field(kustomization(fluxNS), "spec.path") == "./"+path, "master and a clean path")
		w.try("renamed, under either name", func(w *world) {
			old := w.repo.FullName()
			w.check(w.repo.Rename(w.Context(), "armada"))
			for _, name := range []string{old, w.repo.FullName()} {
				w.run("install", "--repo", name, "--dry-run", "--exit-code").ok()
			}
		})
		uninstall(w)
		w.expect(len(w.keys()) == 0, "the key to go")
	})
	w.step("a repository that is made by the run, with no path, from an archive", func(w *world) {
		w = w.withFiles(nil)
		w.run("install", "--owner", w.host.Org, "--repository", "new", "--create-repo", "--team", "ops:push", "--profile", "minimal",
			"--manifests", shared.Releases[labrelease.Default].Path).probed("commit")
		w.repo = w.host.Repo(w.host.Org, "new")
		w.expect(w.repo.Private() && w.repo.TeamPermission("ops") == "push", "a private repository that the team can push to")
		w.expect(slices.Contains(slices.Collect(maps.Keys(w.files())), "flux-system/gotk-sync.yaml"), "Flux at the top")
		w.run("install", "--team", "ops:admin").unchanged()
		w.run("install", "--team", "ops:admin", "--private=false", "--reconcile", "--verify=false").ok()
		w.expect(!w.repo.Private() && w.repo.TeamPermission("ops") == "admin", "--reconcile to set both")
		w.try("public now, it needs no credential", func(w *world) {
			// source-controller has no other way to learn the lab's CA.
			r := w.run("install", "--auth", "none", "--dry-run").ok().plans("delete", "deploy key")
			r.plans("update", "gotk-sync.yaml", "-  secretRef:", "+  url: https://")
		})
		uninstall(w)
	})
	w.step("an empty personal repository, with a key of the user's own", func(w *world) {
		w = w.withRepo(githost.RepoOptions{Personal: true})
		key, public := w.sshKey("id")
		w.installed("--personal", "--private-key-file", key)
		w.run("install", "--private-key-file", key).unchanged()
		uninstall(w)
		w.expect(len(w.keys()) == 1 && w.keys()[0].Key == public, "the user's key to stay")
	})
}
