package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/fluxstrap/fluxstrap/lab/traffic"
)

// result is what a run printed and wrote. Its JSON is declared anew here, as a script would, so that a renamed field fails.
type result struct {
	*world
	args           []string
	code           int
	stdout, stderr string
	// The writes that the lab's servers counted.
	hostWrites, clusterWrites []traffic.Request

	Outcome  string
	ExitCode int
	Message  string
	Errors   []string
	Changes  []string
	Findings []struct {
		ID, Status, Summary, Fix string
		Details                  []string
	}
	Plan struct {
		Kind, Size, Auth    string
		Components          []string
		Git, Forge, Cluster []change
	}
	Probe struct {
		Kind, Reason string
		Hops         []struct{ Name string }
	}
	Tree        []node
	PullRequest struct {
		Number      int
		URL, Branch string
	}
	PublicKey string
	Cluster   string
	Clusters  []*result
}

type change struct {
	Action, Subject, Diff string
	Details               []string
}

type node struct {
	Name, Health string
	Dependents   []node
}

func (w *world) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.Context(), program, args...)
	cmd.Dir, cmd.Env = w.home, w.environment()
	return cmd
}

// exec runs a command. Meanwhile, if it is given, is called once the command has started.
func (w *world) exec(cmd *exec.Cmd, meanwhile func(*os.Process)) *result {
	w.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if w.onProgress != nil {
		cmd.Stderr = io.MultiWriter(&stderr, watcher(w.onProgress))
	}
	w.host.ResetRequests()
	w.cluster.ResetRequests()
	w.check(cmd.Start())
	if meanwhile != nil {
		meanwhile(cmd.Process)
	}
	_ = cmd.Wait() // the exit code tells
	r := &result{
		world: w, args: cmd.Args[1:], code: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String(),
		hostWrites: w.host.Writes(), clusterWrites: w.cluster.Writes(),
	}
	if slices.Contains(cmd.Args, "json") && r.code >= 0 {
		r.want(json.Unmarshal(stdout.Bytes(), r) == nil && r.ExitCode == r.code, "one JSON document with the exit code")
	}
	return r
}

type watcher func(string)

func (w watcher) Write(p []byte) (int, error) {
	w(string(p))
	return len(p), nil
}

// text runs fluxstrap as a person in a pipe would.
func (w *world) text(args ...string) *result {
	w.Helper()
	return w.exec(w.command(binary, args...), nil)
}

// run runs fluxstrap as a script would.
func (w *world) run(args ...string) *result {
	w.Helper()
	return w.text(append(args, "-o", "json")...)
}

// target adds the flags that name the repository and the path.
func (w *world) target(args ...string) []string {
	return slices.Concat(args[:1], []string{"--repo", w.repo.FullName(), "--path", path}, args[1:])
}

func (w *world) install(args ...string) *result {
	w.Helper()
	return w.run(w.target(append([]string{"install"}, args...)...)...)
}

func (w *world) preflight(args ...string) *result {
	w.Helper()
	return w.run(w.target(append([]string{"preflight"}, args...)...)...)
}

// installed puts a minimal Flux in place, for a story that starts from there.
func (w *world) installed(args ...string) *world {
	w.Helper()
	w.install(append([]string{"--profile", "minimal", "--verify=false"}, args...)...).ok()
	return w
}

// signalAt sends a signal when the first write that matches has been carried out, before its answer is in.
func (w *world) signalAt(cmd *exec.Cmd, signal os.Signal, matches func(n int, write traffic.Request) bool) *result {
	w.Helper()
	var writes atomic.Int32
	var sent atomic.Bool
	process := make(chan *os.Process, 1)
	hook := func(write traffic.Request) {
		renewal := write.Method == http.MethodPut && strings.Contains(write.Path, "/leases/") // these come by the clock
		if !renewal && matches(int(writes.Add(1)), write) && !sent.Swap(true) {
			_ = (<-process).Signal(signal) // it may have ended by itself
		}
	}
	w.host.OnWrite(hook)
	w.cluster.OnWrite(hook)
	defer w.host.OnWrite(nil)
	defer w.cluster.OnWrite(nil)
	return w.exec(cmd, func(p *os.Process) { process <- p })
}

func isPush(write traffic.Request) bool { return strings.HasSuffix(write.Path, "/git-receive-pack") }

// atPush matches the nth push.
func atPush(n int) func(int, traffic.Request) bool {
	var pushes atomic.Int32
	return func(_ int, write traffic.Request) bool { return isPush(write) && int(pushes.Add(1)) == n }
}

func (w *world) bootstrapCommand(cli string, args ...string) *exec.Cmd {
	return w.command(cli, append([]string{
		"bootstrap", "github", "--owner", w.repo.Owner(), "--repository", w.repo.Name(), "--path", path,
		"--hostname", w.host.Hostname, "--ssh-hostname", w.host.SSHHostname, "--ca-file", w.host.CAFile,
	}, args...)...)
}

// fluxBootstrap runs the real flux CLI.
func (w *world) fluxBootstrap(args ...string) *result {
	w.Helper()
	return w.exec(w.bootstrapCommand(shared.Tools.Flux, args...), nil)
}

const twoControllers = "--components=source-controller,kustomize-controller"

func (r *result) want(holds bool, format string, args ...any) *result {
	r.Helper()
	if !holds {
		shown := r.stdout
		if r.Outcome != "" {
			shown = fmt.Sprintf("findings: %v\nprobe: %v\ntree: %v\nplan: %.1500s", r.Findings, r.Probe, r.Tree, fmt.Sprint(r.Plan))
		}
		r.Fatalf("expected %s\n$ %s\n(exit %d)\n%s%s", fmt.Sprintf(format, args...), strings.Join(r.args, " "), r.code, r.stderr, shown)
	}
	return r
}

func (r *result) exits(code int) *result {
	r.Helper()
	return r.want(r.code == code, "exit code %d", code)
}

func (r *result) ok() *result {
	r.Helper()
	return r.exits(0)
}

func containsAll(text string, phrases []string) bool {
	return !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) })
}

func (r *result) says(phrases ...string) *result {
	r.Helper()
	return r.want(containsAll(r.stdout+r.stderr, phrases), "the output to hold %q", phrases)
}

// finds wants a finding that says all the phrases.
func (r *result) finds(status, id string, phrases ...string) *result {
	r.Helper()
	found := false
	for _, f := range r.Findings {
		found = found || f.ID == id && f.Status == status && containsAll(fmt.Sprint(f.Summary, f.Details, f.Fix), phrases)
		r.want(f.Status != "fail" || f.Fix != "", "a fix with every failure")
	}
	return r.want(found, "%s to be %s, saying %q", id, status, phrases)
}

func (r *result) wroteNothing() *result {
	r.Helper()
	return r.want(len(r.hostWrites)+len(r.clusterWrites) == 0, "no write, but saw %v %v", r.hostWrites, r.clusterWrites)
}

// refused wants exit code 3 on the check, before any write.
func (r *result) refused(id string, phrases ...string) *result {
	r.Helper()
	return r.exits(3).finds("fail", id, phrases...).wroteNothing()
}

// named wants exit code 4, with the cause.
func (r *result) named(id string, phrases ...string) *result {
	r.Helper()
	return r.exits(4).finds("fail", id, phrases...)
}

// unchanged wants a run that succeeds, and writes nothing but its two requests to reconcile.
func (r *result) unchanged() *result {
	r.Helper()
	r.ok().want(len(r.hostWrites) == 0, "no write to Git or the forge, but saw %v", r.hostWrites)
	return r.want(len(r.clusterWrites) <= 2 && len(r.Changes) == 0, "no change in the cluster, but saw %v", r.clusterWrites)
}

func (r *result) probed(kind string, reason ...string) *result {
	r.Helper()
	return r.ok().want(r.Probe.Kind == kind && containsAll(r.Probe.Reason, reason), "the %s probe, because %q", kind, reason)
}

func (r *result) plans(action string, phrases ...string) *result {
	r.Helper()
	return r.want(slices.ContainsFunc(slices.Concat(r.Plan.Git, r.Plan.Forge, r.Plan.Cluster), func(c change) bool {
		return c.Action == action && containsAll(fmt.Sprint(c.Subject, c.Details, c.Diff), phrases)
	}), "the plan to %s %q", action, phrases)
}
