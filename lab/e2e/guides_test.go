package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// guidePart matches the parts of a guide that a reader acts on. A block of sh is run. A block of text must be in the
// output of the block before it. A comment "lab: ..." stands for what the reader does without a command.
var guidePart = regexp.MustCompile("(?ms)^```(sh|text)\n(.*?)^```$|^<!-- (lab): (.*?) -->$")

// reader follows the guides in a shell, with nothing but the programs that they name.
type reader struct {
	*world
	kubeconfig *clientcmdapi.Config
}

func newReader(t *testing.T, contexts ...string) *reader {
	t.Parallel()
	w := (&world{TB: t}).withRepo(githost.RepoOptions{Name: "fleet", Files: files{"README.md": "# fleet\n"}})
	r := readerIn(w.with("KUBECONFIG=" + filepath.Join(w.home, "kubeconfig")))
	r.kubeconfig.CurrentContext = contexts[0]
	for _, name := range contexts {
		r.createCluster(name)
	}
	return r
}

func readerIn(w *world) *reader {
	r := &reader{world: w.with("GIT_CONFIG_NOSYSTEM=1", "SOPS_DISABLE_VERSION_CHECK=1"), kubeconfig: clientcmdapi.NewConfig()}
	r.write(".gitconfig", fmt.Sprintf("[user]\nname = Reader\nemail = reader@example.com\n[pull]\nff = only\n"+
		"[http]\nsslCAInfo = %s\n[credential]\nhelper = \"!f() { echo username=git; echo password=%s; }; f\"\n",
		r.host.CAFile, r.host.Token))
	r.write("folder", r.home)
	r.link(binary, shared.Tools.Kubectl)
	for _, program := range []string{"git", "cat", "sed", "mv", "rm", "mkdir", "base64"} {
		r.link(must(exec.LookPath(program))(r))
	}
	return r
}

// link puts programs on the reader's PATH.
func (r *reader) link(programs ...string) {
	r.check(os.MkdirAll(filepath.Join(r.home, "bin"), 0o700))
	for _, program := range programs {
		r.check(os.Symlink(program, filepath.Join(r.home, "bin", filepath.Base(program))))
	}
}

// createCluster points a context at a new, empty cluster.
func (r *reader) createCluster(name string) {
	r.world = r.onCluster(cluster.Options{})
	own := must(clientcmd.LoadFromFile(r.cluster.Kubeconfig))(r)
	context := own.Contexts[own.CurrentContext]
	r.kubeconfig.Clusters[name], r.kubeconfig.AuthInfos[name] = own.Clusters[context.Cluster], own.AuthInfos[context.AuthInfo]
	r.kubeconfig.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	r.check(clientcmd.WriteToFile(*r.kubeconfig, filepath.Join(r.home, "kubeconfig")))
}

// shell runs a block in the folder where the last one ended. It stops at the first command that fails.
func (r *reader) shell(block string) *result {
	r.Helper()
	script := strings.NewReplacer("https://github.com/acme/fleet.git", r.repo.HTTPSURL(), "acme/fleet", r.repo.FullName()).
		Replace(block)
	const keepFolder = `cd "$(cat ~/folder)"; trap 'pwd > ~/folder' EXIT` + "\n"
	return r.exec(r.command(must(exec.LookPath("sh"))(r), "-ec", keepFolder+script), nil)
}

var numbers = regexp.MustCompile(`\d+`)

// loosely leaves out what differs between two runs and two terminals: numbers and line breaks.
func loosely(text string) string {
	return strings.Join(strings.Fields(numbers.ReplaceAllString(text, "")), " ")
}

func (r *reader) follow(guide string) {
	r.Helper()
	var last *result
	var skip bool
	var exitCode int
	for _, part := range guidePart.FindAllStringSubmatch(string(must(os.ReadFile(checkout+"/docs/guides/"+guide))(r)), -1) {
		kind, text := part[1]+part[3], part[2]+part[4]
		instruction, argument, _ := strings.Cut(text, " ")
		switch {
		case kind == "sh" && skip:
			skip = false
		case kind == "sh":
			last = r.shell(text).exits(exitCode)
			exitCode = 0
			r.Logf("%s\n$ %s%s", guide, text, last.stdout)
		case kind == "text":
			for shown := range strings.SplitSeq(text, "…\n") {
				last.want(strings.Contains(loosely(last.stdout+last.stderr), loosely(shown)), "what %s shows:\n%s", guide, shown)
			}
		case instruction == "skip":
			skip = true
		case instruction == "exit":
			exitCode = must(strconv.Atoi(argument))(r)
		case instruction == "lose":
			r.createCluster(argument)
		default:
			r.Fatalf("%s: unknown instruction %q", guide, text)
		}
	}
	r.expect(last != nil, "a command in %s", guide)
}

func TestTheGuidesForOneCluster(t *testing.T) {
	r := newReader(t, "staging")
	for _, guide := range []string{"first-install.md", "undo.md", "not-syncing.md"} {
		r.follow(guide)
	}
}

func TestTheGuidesForTwoClusters(t *testing.T) {
	r := newReader(t, "staging", "production")
	r.link(must(shared.Tools.Cache.Conda(t.Context(), "go-sops", "3.13.1"))(t)+"/sops",
		must(shared.Tools.Cache.Conda(t.Context(), "age", "1.3.1"))(t)+"/age-keygen")
	for _, guide := range []string{"staging-and-production.md", "check-pull-requests.md", "move.md", "rebuild.md"} {
		r.follow(guide)
	}
}

func TestTheGuideForUpgrades(t *testing.T) {
	readerIn(newOldWorld(t, "v2.2.3").world).follow("upgrade.md")
}
