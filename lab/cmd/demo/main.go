// Command demo shows fluxstrap on the lab: a refusal, an install and its proof, and a rescue.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

const path = "clusters/edge"

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo PATH-OF-FLUXSTRAP")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(fluxstrap string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	fluxstrap, err := filepath.Abs(fluxstrap)
	if err != nil {
		return err
	}
	l, err := lab.Start(ctx, os.Stderr)
	if err != nil {
		return err
	}
	defer l.Close()

	s := newScene(ctx, l, "fleet")
	s.say("One node with 1 CPU, of which system pods have requested 750m, and a private repository. Six controllers do not fit:")
	s.run(3, fluxstrap, "install", "--repo", s.name, "--path", path, "--profile", "full", "--yes")
	s.say("Two controllers fit:")
	s.run(0, fluxstrap, "install", "--repo", s.name, "--path", path, "--profile", "minimal", "--yes")
	s.say("The smoke test, which reads the repository from the cluster:")
	s.run(0, fluxstrap, "verify")
	s.run(0, l.Tools.Kubectl, "get", "gitrepositories,kustomizations", "--all-namespaces")
	if s.err != nil {
		return s.err
	}
	s.cluster.Close()

	s = newScene(ctx, l, "botched")
	s.say("A second such node after `flux install`, with a missing CRD, and a source without a Secret for a private repository:")
	if s.err == nil {
		s.err = l.Botch(ctx, s.cluster, s.repo, path)
	}
	s.run(0, l.Tools.Kubectl, "get", "pods", "--namespace", "flux-system")
	s.say("One run repairs it:")
	s.run(0, fluxstrap, "install", "--profile", "minimal", "--yes")
	s.run(0, l.Tools.Kubectl, "get", "pods", "--namespace", "flux-system")
	return s.err
}

// scene is one small cluster and its repository. After the first error it does nothing.
type scene struct {
	ctx     context.Context
	cluster *cluster.Cluster
	repo    *githost.Repo
	name    string
	dir     string
	env     []string
	err     error
}

func newScene(ctx context.Context, l *lab.Lab, name string) *scene {
	s := &scene{ctx: ctx, dir: l.Dir}
	var host *githost.Host
	if s.cluster, s.err = l.NewCluster(ctx, cluster.Options{Nodes: []cluster.Node{cluster.SmallBusyNode()}}); s.err == nil {
		host, s.err = l.NewHost()
	}
	if s.err == nil {
		s.repo, s.err = host.CreateRepo(ctx, githost.RepoOptions{Name: name, Files: map[string]string{"README.md": "# " + name + "\n"}})
	}
	if s.err == nil {
		// Nothing of the user's own: not their kubeconfig, their token or their FLUXSTRAP_* variables.
		s.name = s.repo.FullName()
		s.env = append(lab.Env(s.cluster, host), "HOME="+l.Dir, "TERM="+os.Getenv("TERM"), "NO_COLOR="+os.Getenv("NO_COLOR"))
	}
	return s
}

func (s *scene) say(text string) {
	if s.err == nil {
		fmt.Printf("\n\n# %s\n", text)
	}
}

// run runs a program in view, and expects an exit code of it.
func (s *scene) run(exitCode int, program string, args ...string) {
	if s.err != nil {
		return
	}
	line := filepath.Base(program) + " " + strings.Join(args, " ")
	fmt.Printf("\n$ %s\n", line)
	cmd := exec.CommandContext(s.ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, s.env, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != exitCode {
		s.err = fmt.Errorf("%s should have exited with %d, not %d (%v)", line, exitCode, cmd.ProcessState.ExitCode(), err) //nolint:errorlint // err may be nil
	}
}
