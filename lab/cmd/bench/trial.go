package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/fluxstrap/fluxstrap/lab"
	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/loopback"
)

const (
	clusterPath = "clusters/bench"
	// components are the flux CLI's default.
	components = "source-controller,kustomize-controller,helm-controller,notification-controller"
)

// trial is a fresh cluster, a repository with no Flux in it, and an empty home folder.
type trial struct {
	job
	*remote
	cluster *cluster.Cluster
	program string
	home    string
	// hostname and sshHostname are the host's, as the tool reaches it.
	hostname, sshHostname string
	env                   []string
	stops                 []func()
}

// prepare sets a trial up. After an error, what it started is left to the lab's Close.
func (b *bench) prepare(ctx context.Context, j job) (t *trial, err error) {
	t = &trial{job: j, program: b.fluxstrap}
	if j.flux {
		t.program = b.lab.Tools.Flux
	}
	if j.baseline {
		t.program = b.baseline
	}
	if t.remote, err = b.remote(ctx, j.shape); err != nil {
		return nil, err
	}
	var options cluster.Options
	if j.smallNode {
		options.Nodes = []cluster.Node{cluster.SmallBusyNode()}
	}
	if t.cluster, err = b.lab.NewCluster(ctx, options); err != nil {
		return nil, err
	}
	if t.home, err = os.MkdirTemp(b.lab.Dir, "home-"); err != nil {
		return nil, err
	}
	t.stops = []func(){t.cluster.Close, func() { _ = os.RemoveAll(t.home) }}
	t.hostname, t.sshHostname = t.host.Hostname, t.host.SSHHostname
	t.env = append(lab.Env(t.cluster, t.host), "HOME="+t.home, "TMPDIR="+t.home)
	if j.roundTrip > 0 {
		err = t.moveAway()
	}
	return t, err
}

func (t *trial) close() {
	for _, stop := range slices.Backward(t.stops) {
		stop()
	}
}

// moveAway puts a relay before the API server, and before the host's HTTPS and SSH.
func (t *trial) moveAway() error {
	kubeconfig, err := clientcmd.LoadFromFile(t.cluster.Kubeconfig)
	if err != nil {
		return err
	}
	server := kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster]
	for _, address := range []*string{&server.Server, &t.hostname, &t.sshHostname} {
		if *address, err = t.relay(*address); err != nil {
			return err
		}
	}
	file := filepath.Join(t.home, "kubeconfig")
	t.env = append(t.env, "KUBECONFIG="+file,
		"FLUXSTRAP_MANIFESTS="+strings.Replace(t.host.ReleasesURL, t.host.Hostname, t.hostname, 1))
	return clientcmd.WriteToFile(*kubeconfig, file)
}

// relay takes an address that ends in a port, and returns one that leads there the long way.
// From the cluster it stays short.
func (t *trial) relay(address string) (string, error) {
	start := strings.LastIndex(address, ":") + 1
	port, err := strconv.Atoi(address[start:])
	if err != nil {
		return "", err
	}
	relay, err := loopback.Delay(port, t.roundTrip)
	if err != nil {
		return "", err
	}
	t.stops = append(t.stops, relay.Close)
	t.cluster.Reroute(relay.Port, port)
	return address[:start] + strconv.Itoa(relay.Port), nil
}

// command returns a step's arguments, and the exit code and the words that show that it did what is to be timed.
func (t *trial) command(s step) (args []string, exitCode int, says string) {
	args = []string{"install", "--verify=" + strconv.FormatBool(s.probe || s.again)}
	switch {
	case s.flux && s.smallNode:
		exitCode, says = 1, "deployment not ready"
	case s.flux:
		says = "all components are healthy"
	case s.smallNode:
		exitCode, says = 3, "capacity.fit"
	case s.again:
		says = "Nothing to change"
	case s.probe:
		says = "and so did its removal"
	default:
		says = "has fetched and applied"
	}
	if s.flux {
		args = []string{"bootstrap", "github"}
	}
	return append(args, "--owner="+t.repo.Owner(), "--repository="+t.repo.Name(), "--path="+clusterPath,
		"--components="+components,
		"--hostname="+t.hostname, "--ssh-hostname="+t.sshHostname, "--ca-file="+t.host.CAFile), exitCode, says
}

func (t *trial) run(ctx context.Context, s step) (sample, []event, error) {
	args, exitCode, says := t.command(s)
	line := &timeline{start: time.Now()}
	t.cluster.Intercept(line.record)
	t.host.Intercept(line.record)
	cmd := exec.CommandContext(ctx, t.program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = t.home, t.env, line, line
	if err := cmd.Start(); err != nil {
		return sample{}, nil, err
	}
	peak, err := waitForPeak(cmd)
	took := time.Since(line.start)

	events, output := line.finish()
	if cmd.ProcessState.ExitCode() != exitCode || !strings.Contains(output, says) {
		return sample{}, events, errors.Join(fmt.Errorf("it should exit with %d and say %q:\n%s", exitCode, says, output),
			err)
	}
	requests := slices.DeleteFunc(slices.Clone(events), func(e event) bool { return !e.request })
	return sample{
		seconds: took.Seconds(), cpu: (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(),
		mebibytes: peak,
		requests:  float64(len(requests)), serial: float64(serial(requests, t.roundTrip)),
	}, events, nil
}

// waitForPeak waits for cmd, and samples the kernel's high-water mark of its memory.
// The rusage would not do: Linux carries the parent's mark over into it.
func waitForPeak(cmd *exec.Cmd) (mebibytes float64, err error) {
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			return mebibytes, err
		case <-time.After(25 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // it may just have ended
			_, mark, _ := strings.Cut(string(status), "VmHWM:")
			var kibibytes float64
			if _, err := fmt.Sscan(mark, &kibibytes); err == nil {
				mebibytes = kibibytes / 1024
			}
		}
	}
}
