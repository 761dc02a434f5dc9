package cluster

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/process"
)

// program returns the real program behind the pod's image, or "" if the lab has none.
func (p *pod) program() string {
	name := path.Base(p.object.Spec.Containers[0].Image)
	if end := strings.IndexAny(name, ":@"); end >= 0 {
		name = name[:end]
	}
	switch name {
	case "source-controller":
		return p.kubelet.cluster.tools.SourceController
	case "kustomize-controller":
		return p.kubelet.cluster.tools.KustomizeController
	default:
		return ""
	}
}

// supervise runs the pod's program until ctx ends, and restarts it when it exits.
func (p *pod) supervise(ctx context.Context) {
	for backOff := time.Second; ; backOff = min(2*backOff, 8*time.Second) {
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
	for {
		ports, err := loopback.FreePorts(2)
		if err != nil {
			return 0, err
		}
		spec, err := p.spec(ctx, ports[0], ports[1])
		if err != nil {
			return 0, err
		}
		program, err := process.Start(spec)
		if err != nil {
			return 0, err
		}
		p.attend(ctx, program, spec.Log, ports[0], ports[1])
		if ctx.Err() != nil || !program.LostPort() {
			return program.ExitCode(), nil
		}
	}
}

// attend reports a started program's state, and returns when it has ended.
func (p *pod) attend(ctx context.Context, program *process.Process, log string, healthPort, storagePort int) {
	probe := "http://" + loopback.Addr(healthPort) + "/readyz"
	p.kubelet.mu.Lock()
	p.process, p.log = program, log
	if p.servesArtifacts() {
		p.storagePort, probe = storagePort, "http://"+loopback.Addr(storagePort)
	}
	p.kubelet.mu.Unlock()

	state := running()
	p.report(ctx, state, false)
	if program.Await(ctx, func(ctx context.Context) error { return loopback.Probe(ctx, http.DefaultClient, probe) }) == nil {
		p.report(ctx, state, true)
	}
	select {
	case <-program.Done():
	case <-ctx.Done():
		program.Terminate(2 * time.Second)
	}

	p.kubelet.mu.Lock()
	p.process, p.storagePort = nil, 0
	p.kubelet.mu.Unlock()
}

func (p *pod) servesArtifacts() bool { return p.program() == p.kubelet.cluster.tools.SourceController }

// spec turns the pod's container into a process that acts as the pod's ServiceAccount.
func (p *pod) spec(ctx context.Context, healthPort, storagePort int) (process.Spec, error) {
	c := p.kubelet.cluster
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(30 * 24 * 3600))}}
	token, err := c.Clientset.CoreV1().ServiceAccounts(p.object.Namespace).CreateToken(ctx, p.object.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return process.Spec{}, fmt.Errorf("get the ServiceAccount's token: %w", err)
	}
	kubeconfig, err := c.writeKubeconfig(string(p.object.UID), c.Config.Host, token.Status.Token)
	if err != nil {
		return process.Spec{}, err
	}
	// Like an emptyDir, this outlives a restart but not the pod.
	home := filepath.Join(c.dir, string(p.object.UID))
	data := filepath.Join(home, "data")
	if err := os.MkdirAll(data, 0o750); err != nil {
		return process.Spec{}, fmt.Errorf("make the pod's folder: %w", err)
	}

	env, args := p.command()
	// The lab's values come last, and so win. The pod's own arguments and variables beat only the tuning.
	args = append([]string{"--requeue-dependency=2s"}, args...)
	args = append(args, "--health-addr="+loopback.Addr(healthPort), "--metrics-addr=0")
	if p.servesArtifacts() {
		args = append(args, "--storage-path="+data, "--storage-addr="+loopback.Addr(storagePort))
	} else {
		args = append([]string{"--http-retry=1"}, args...)
	}
	env = append([]string{lazyGC}, env...)
	env = append(env, "KUBECONFIG="+kubeconfig, "HOME="+home, "TMPDIR="+home, "TUF_ROOT="+filepath.Join(home, "tuf"), "NO_PROXY=", "no_proxy=")
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"} {
		env = append(env, name+"="+p.kubelet.egress.URL())
	}
	return process.Spec{Path: p.program(), Args: args, Env: env, Log: p.logFile()}, nil
}

// command returns the container's environment, and its arguments with $(VAR) expanded.
func (p *pod) command() (env, args []string) {
	container := p.object.Spec.Containers[0]
	var references []string
	for _, variable := range container.Env {
		value := p.valueOf(variable)
		env = append(env, variable.Name+"="+value)
		references = append(references, "$("+variable.Name+")", value)
	}
	expand := strings.NewReplacer(references...)
	for _, arg := range container.Args {
		args = append(args, expand.Replace(arg))
	}
	// Leader election needs a pod's namespace file, and no notification-controller runs to take events.
	return env, slices.DeleteFunc(args, func(arg string) bool {
		return strings.HasPrefix(arg, "--enable-leader-election") || strings.HasPrefix(arg, "--events-addr=")
	})
}

// valueOf resolves the kinds of reference that Flux's manifests use.
func (p *pod) valueOf(variable corev1.EnvVar) string {
	switch from := variable.ValueFrom; {
	case from == nil:
		return variable.Value
	case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
		return p.object.Namespace
	case from.ResourceFieldRef != nil && from.ResourceFieldRef.Resource == "limits.memory":
		if limit := p.object.Spec.Containers[0].Resources.Limits.Memory(); !limit.IsZero() {
			return strconv.FormatInt(limit.Value(), 10)
		}
	}
	return ""
}
