// Command demo shows fluxstrap on the lab: a refusal, an install and its proof, a rescue, and a cold start.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/charts"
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

	for _, show := range []func(*scene){firstInstall, rescue, coldStart} {
		s := &scene{ctx: ctx, lab: l, fluxstrap: fluxstrap}
		show(s)
		if s.err != nil {
			return s.err
		}
		s.cluster.Close()
	}
	return nil
}

func smallCluster() cluster.Options {
	return cluster.Options{Nodes: []cluster.Node{cluster.SmallBusyNode()}}
}

func firstInstall(s *scene) {
	s.start("fleet", smallCluster(), nil)
	s.say("One node with 1 CPU, of which system pods have requested 750m, and a private repository. " +
		"Six controllers do not fit:")
	s.run(3, s.fluxstrap, "install", "--repo", s.name, "--path", path, "--profile", "full", "--yes")
	s.say("Two controllers fit:")
	s.run(0, s.fluxstrap, "install", "--repo", s.name, "--path", path, "--profile", "minimal", "--yes")
	s.say("The smoke test, which reads the repository from the cluster:")
	s.run(0, s.fluxstrap, "verify")
	s.run(0, s.lab.Tools.Kubectl, "get", "gitrepositories,kustomizations", "--all-namespaces")
}

func rescue(s *scene) {
	s.start("botched", smallCluster(), nil)
	s.say("A second such node after `flux install`, with a missing CRD, " +
		"and a source without a Secret for a private repository:")
	if s.err == nil {
		s.err = s.lab.Botch(s.ctx, s.cluster, s.repo, path)
	}
	s.run(0, s.lab.Tools.Kubectl, "get", "pods", "--namespace", "flux-system")
	s.say("One run repairs it:")
	s.run(0, s.fluxstrap, "install", "--profile", "minimal", "--yes")
	s.run(0, s.lab.Tools.Kubectl, "get", "pods", "--namespace", "flux-system")
}

const networkRelease = `apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: cilium, namespace: kube-system}
spec:
  interval: 1h
  chart:
    spec:
      chart: ./charts/cilium
      sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
`

func coldStart(s *scene) {
	files := charts.Network("1.0.0").In("charts/cilium")
	files[path+"/network.yaml"] = networkRelease
	s.start("cold", cluster.Options{HelmController: true, Nodes: []cluster.Node{{NoNetwork: true}}}, files)
	s.say("A node that is NotReady until a network plugin runs. The repository has a HelmRelease of a stand-in for one:")
	s.run(3, s.fluxstrap, "install", "--repo", s.name, "--path", path, "--yes")
	s.say("With those lines in cold.yaml, fluxstrap installs the release first, and Flux takes it over:")
	if s.err == nil {
		config := "prerequisites:\n  - helmRelease: kube-system/cilium\n"
		s.err = os.WriteFile(filepath.Join(s.lab.Dir, "cold.yaml"), []byte(config), 0o600)
	}
	s.run(0, s.fluxstrap, "install", "-f", "cold.yaml", "--repo", s.name, "--path", path, "--all", "--yes")
	s.say("The DaemonSet is still at its first generation, so no pod was restarted:")
	s.run(0, s.lab.Tools.Kubectl, "get", "daemonsets", "--namespace", "kube-system",
		"--output", "custom-columns=NAME:.metadata.name,GENERATION:.metadata.generation,READY:.status.numberReady")
}

// scene is one cluster and its repository. After the first error it does nothing.
type scene struct {
	ctx       context.Context
	lab       *lab.Lab
	fluxstrap string

	cluster *cluster.Cluster
	repo    *githost.Repo
	name    string
	env     []string
	err     error
}

// start makes the cluster, and a repository with a README and the files.
func (s *scene) start(name string, options cluster.Options, files map[string]string) {
	var host *githost.Host
	s.cluster, s.err = s.lab.NewCluster(s.ctx, options)
	if s.err == nil {
		host, s.err = s.lab.NewHost()
	}
	if s.err == nil {
		all := map[string]string{"README.md": "# " + name + "\n"}
		maps.Copy(all, files)
		s.repo, s.err = host.CreateRepo(s.ctx, githost.RepoOptions{Name: name, Files: all})
	}
	if s.err == nil {
		// Nothing of the user's own: not their kubeconfig, their token or their FLUXSTRAP_* variables.
		s.name = s.repo.FullName()
		s.env = append(lab.Env(s.cluster, host),
			"HOME="+s.lab.Dir, "TERM="+os.Getenv("TERM"), "NO_COLOR="+os.Getenv("NO_COLOR"))
	}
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
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.lab.Dir, s.env, os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != exitCode {
		s.err = fmt.Errorf("%s should have exited with %d, not %d (%v)", line, exitCode, cmd.ProcessState.ExitCode(), err) //nolint:errorlint // err may be nil
	}
}
