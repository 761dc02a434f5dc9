package cluster

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/process"
)

// supervise runs the pod's program until ctx ends, and restarts it when it exits.
func (p *pod) supervise(ctx context.Context) {
	first, last := time.Second, 8*time.Second
	if p.kubelet.pace != nil {
		first, last = firstBackOff, lastBackOff
	}
	for backOff := first; ; backOff = min(2*backOff, last) {
		exitCode, err := p.runProgram(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			p.report(ctx, waiting("CreateContainerError", err.Error()), false)
		default:
			p.crashed(ctx, "Error", exitCode, backOff)
			p.restarts++
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backOff):
		}
	}
}

// runProgram runs the program until it exits or ctx ends. Losing a port is the lab's fault, and is no crash.
func (p *pod) runProgram(ctx context.Context) (exitCode int, err error) {
	variables, found := p.awaitEnvironment(ctx)
	if !found {
		return 0, ctx.Err()
	}
	for {
		free, err := loopback.FreePorts(3)
		if err != nil {
			return 0, err
		}
		listening := ports{health: free[0], service: free[1], webhooks: free[2]}
		spec, err := p.spec(ctx, variables, listening)
		if err != nil {
			return 0, err
		}
		program, err := process.Start(spec)
		if err != nil {
			return 0, err
		}
		p.attend(ctx, program, spec.Log, listening)
		if ctx.Err() != nil || !program.LostPort() {
			return program.ExitCode(), nil
		}
	}
}

// ports are where a program listens. Service is for its artifacts or its events.
type ports struct{ health, service, webhooks int }

// attend reports a started program's state, and returns when it has ended.
func (p *pod) attend(ctx context.Context, program *process.Process, log string, listening ports) {
	probe := "http://" + loopback.Addr(listening.health) + "/readyz"
	p.kubelet.mu.Lock()
	p.process, p.log, p.ports = program, log, listening
	if p.servesArtifacts() {
		probe = "http://" + loopback.Addr(listening.service)
	}
	p.kubelet.mu.Unlock()

	if p.kubelet.pace != nil {
		p.probeReadiness(ctx, program, probe)
	} else {
		state := running()
		p.report(ctx, state, false)
		answers := func(ctx context.Context) error { return loopback.Probe(ctx, http.DefaultClient, probe) }
		if program.Await(ctx, answers) == nil {
			p.report(ctx, state, true)
		}
	}
	select {
	case <-program.Done():
	case <-ctx.Done():
		program.Terminate(p.gracePeriod())
	}

	p.kubelet.mu.Lock()
	p.process, p.ports = nil, ports{}
	p.kubelet.mu.Unlock()
}

func (p *pod) servesArtifacts() bool { return p.imageName() == sourceController }

// spec turns the pod's container into a process that acts as the pod's ServiceAccount.
func (p *pod) spec(ctx context.Context, variables map[string]string, listening ports) (process.Spec, error) {
	c := p.kubelet.cluster
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * 24 * 3600))},
	}
	token, err := c.Clientset.CoreV1().ServiceAccounts(p.object.Namespace).CreateToken(ctx,
		p.object.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return process.Spec{}, fmt.Errorf("get the ServiceAccount's token: %w", err)
	}
	kubeconfig, err := c.writeKubeconfig(string(p.object.UID), c.Config.Host, token.Status.Token)
	if err != nil {
		return process.Spec{}, err
	}
	// Like an emptyDir, this outlives a restart but not the pod.
	home := p.home()
	data := filepath.Join(home, "data")
	if err := os.MkdirAll(data, 0o750); err != nil {
		return process.Spec{}, fmt.Errorf("make the pod's folder: %w", err)
	}

	env, args := p.command(variables)
	if p.imageName() == operatorImage {
		env, args = p.asOperator(env, args)
	} else if p.kubelet.pace == nil {
		args = p.hurried(args)
	} else if err := p.writeNamespaceFile(); err != nil {
		return process.Spec{}, err
	}
	// The lab's values come last, and so win. The pod's own arguments and variables beat only the tuning.
	args = append(args, "--health-addr="+loopback.Addr(listening.health), "--metrics-addr=0")
	switch p.imageName() {
	case sourceController:
		args = append(args, "--storage-path="+data, "--storage-addr="+loopback.Addr(listening.service))
	case notificationController:
		args = append(args, "--events-addr="+loopback.Addr(listening.service),
			"--receiverAddr="+loopback.Addr(listening.webhooks))
	}
	env = append([]string{lazyGC, "PATH=" + linkGPG(home)}, env...)
	env = append(env, "KUBECONFIG="+kubeconfig, "HOME="+home, "TMPDIR="+home, "TUF_ROOT="+filepath.Join(home, "tuf"),
		"NO_PROXY=", "no_proxy=")
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"} {
		env = append(env, name+"="+p.kubelet.egress.URL())
	}
	return process.Spec{Path: p.program(), Args: args, Env: env, Log: p.logFile()}, nil
}

// command returns the container's environment, and its arguments with $(VAR) expanded.
func (p *pod) command(variables map[string]string) (env, args []string) {
	env, references := assignments(variables)
	expand := strings.NewReplacer(references...)
	for _, arg := range p.object.Spec.Containers[0].Args {
		args = append(args, expand.Replace(arg))
	}
	return env, args
}

// hurried returns the arguments for a cluster without a Pace: short retries, and no leader election.
// Only the controllers of Flux 2.10 send events, because only its notification-controller runs.
func (p *pod) hurried(args []string) []string {
	var tuning []string
	if p.imageName() != notificationController {
		tuning = append(tuning, "--requeue-dependency=2s")
	}
	if p.imageName() != notificationController && !p.servesArtifacts() {
		tuning = append(tuning, "--http-retry=1")
	}
	sendsEvents := p.program() == p.kubelet.programs[p.imageName()+ofNewest]
	return append(tuning, slices.DeleteFunc(args, func(arg string) bool {
		return strings.HasPrefix(arg, "--enable-leader-election") || strings.HasPrefix(arg, "--events-addr=") && !sendsEvents
	})...)
}

// home is the pod's own folder. Its name is short, because the path of gpg-agent's socket has a limit.
func (p *pod) home() string { return filepath.Join(p.kubelet.cluster.dir, string(p.object.UID[:8])) }

// linkGPG returns a folder with gpg and no other program. kustomize-controller runs it for an OpenPGP key.
func linkGPG(dir string) string {
	if gpg, err := exec.LookPath("gpg"); err == nil { // without it, the controller says that it is missing
		_ = os.Symlink(gpg, filepath.Join(dir, "gpg")) // it is there already after a restart
	}
	return dir
}
