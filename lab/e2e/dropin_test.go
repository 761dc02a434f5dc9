package e2e

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
)

func flagsIn(pattern, text string) []string {
	var flags []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		flags = append(flags, match[1])
	}
	return flags
}

func TestEveryFlagOfFluxBootstrapIsOurs(t *testing.T) {
	t.Parallel()
	output := func(program string, args ...string) string {
		return string(must(exec.Command(program, args...).Output())(t))
	}
	const inHelp = `(?m)^\s+((?:-\w, )?--[\w-]+)`
	// The help hides --cache-dir, and fails if that flag is not accepted.
	ours := append(flagsIn(inHelp, output(binary, "install", "--cache-dir=x", "--help-all")), "--cache-dir")
	var theirs []string
	sources := []string{"main.go", "bootstrap.go"}
	for _, provider := range []string{"github", "gitlab", "gitea", "git"} {
		theirs = append(theirs, flagsIn(inHelp, output(shared.Tools.Flux, "bootstrap", provider, "--help"))...)
		sources = append(sources, "bootstrap_"+provider+".go")
	}
	theirs[slices.Index(theirs, "-s, --silent")] = "--silent" // -s is --server, as in kubectl

	// The lab's CLI is 2.8.8; the flags that 2.9.5 adds come from its source.
	module := strings.TrimSpace(output("go", "list", "-C", "../..", "-m", "-f", "{{.Dir}}", "github.com/fluxcd/flux2/v2"))
	for _, file := range sources {
		for _, name := range flagsIn(`Flags\(\)\.\w*Var\(&[\w.]+, "([\w-]+)"`, string(must(os.ReadFile(filepath.Join(module, "cmd/flux", file)))(t))) {
			theirs = append(theirs, "--"+name)
		}
	}
	if len(theirs) < 100 {
		t.Fatalf("found only %v", theirs)
	}
	for _, flag := range theirs {
		if !slices.ContainsFunc(ours, func(our string) bool { return strings.HasSuffix(our, flag) }) { // ours may add a short form
			t.Errorf("install lacks %s", flag)
		}
	}
}

// Each tool is stopped once it has pushed, on a cluster of its own that runs nothing.
func TestBothToolsWriteTheSameFiles(t *testing.T) {
	t.Parallel()
	idle := cluster.Options{NoControllerManager: true, NoScheduler: true}
	theirs, ours := startWorld(t, idle), startWorld(t, idle)
	for name, flags := range map[string][]string{
		"defaults":  nil,
		"token":     {"--token-auth", "--components=kustomize-controller,source-controller", "--interval=90s", "--secret-name=git", "--recurse-submodules"},
		"extras":    {"--components-extra=source-watcher,image-reflector-controller,image-automation-controller", "--cluster-domain=corp.internal", "--log-level=debug"},
		"mirror":    {twoControllers, "--registry=registry.example.com:5000/flux", "--image-pull-secret=pull", "--toleration-keys=a,example.com/b", "--network-policy=false"},
		"namespace": {twoControllers, "--namespace=gitops", "--watch-all-namespaces=false", "--path=./", "--author-name=Ops", "--author-email=ops@example.com"},
	} {
		theirs.try(name, func(w *world) {
			w = w.withFiles(nil)
			w.signalAt(w.bootstrapCommand(shared.Tools.Flux, flags...), os.Kill, atPush(2))
			want, commit := w.files(), w.log()[0]
			w.commit(nil, slices.DeleteFunc(slices.Collect(maps.Keys(want)), func(file string) bool { return starter(nil)[file] != "" })...)

			w.cluster = ours.cluster
			w.signalAt(w.command(binary, w.bootstrapArgs("install", flags)...), os.Kill, atPush(1))
			w.expireLeases()
			w.expect(len(want) == 5 && maps.Equal(want, w.files()), "the same files, byte for byte")
			w.expect(w.log()[0].AuthorName == commit.AuthorName && w.log()[0].AuthorEmail == commit.AuthorEmail, "the same author")
		})
	}
}

// bootstrapArgs are those of bootstrapCommand, with our command in place of `bootstrap github`.
func (w *world) bootstrapArgs(command string, flags []string) []string {
	return append([]string{command}, w.bootstrapCommand("flux", flags...).Args[3:]...)
}

func TestTheFlagsThatLeaveNoTraceInGit(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"elsewhere/big.yaml": configMap("big")})
	signing, _ := w.sshKey("signing")
	flags := []string{
		twoControllers, "--sparse-checkout", path, "--ssh-signing-key-file", signing, "--commit-message", "chore: GitOps", "--commit-message-appendix", "Ticket: OPS-1",
		"--ssh-key-algorithm", "rsa", "--ssh-rsa-bits", "3072", "--read-write-key", "--ssh-hostkey-algos", "ssh-ed25519", "--team", "ops",
		"--image-pull-secret", "pull", "--registry-creds", "robot:hunter2", "--kube-api-qps", "100", "--timeout", "2m", "--verbose",
	}
	r := w.run(w.bootstrapArgs("install", flags)...).probed("commit").says("FLUXSTRAP_REGISTRY_CREDS")
	r.want(!strings.Contains(r.stdout+r.stderr, "hunter2") && !strings.Contains(r.stdout+r.stderr, w.host.Token), "no secret in the output")

	for _, commit := range w.log()[:3] {
		w.expect(strings.HasPrefix(commit.Message, "chore: GitOps\n") && strings.Contains(commit.Message, "Ticket: OPS-1") && strings.Contains(commit.Signature, "SSH SIGNATURE"), "the message and a signature: %v", commit)
	}
	key := w.keys()[0]
	w.expect(!key.ReadOnly && strings.HasPrefix(key.Key, "ssh-rsa") && len(key.Key) > 500, "a 3072-bit key that can write: %v", key)
	w.expect(w.repo.TeamPermission("ops") == "maintain" && w.field(secret("pull"), "type") == "kubernetes.io/dockerconfigjson", "the team and the pull Secret")
	w.expect(w.field(source(fluxNS), "spec.sparseCheckout") == "["+path+"]", "the sparse checkout")
	w.run(w.bootstrapArgs("install", flags)...).unchanged()
	w.run("install", "--sparse-checkout", "elsewhere").refused("build.root", "sparse checkout")
	w.run("rotate", "--ssh-ecdsa-curve", "p521", "--verify=false").ok()
	w.expect(strings.HasPrefix(w.keys()[0].Key, "ecdsa-sha2-nistp521") && !w.keys()[0].ReadOnly, "the curve, and the same access")
}
