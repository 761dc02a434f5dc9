package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// Script is a state that pods show instead of running. The functions that return one name the states.
type Script struct {
	// Exactly one of these is set.
	pullError, exitReason, probeError, configError, mountError string

	exitCode int
	log      string
}

// ImagePullBackOff is a pod whose image cannot be pulled.
func ImagePullBackOff() Script { return Script{pullError: "not found"} }

// ImagePullTimeout is a pod whose registry did not answer, which may pass.
func ImagePullTimeout() Script { return Script{pullError: "i/o timeout"} }

// OOMKilled is a pod in a crash loop for lack of memory.
func OOMKilled() Script { return Script{exitReason: "OOMKilled", exitCode: 137} }

// Crash is a pod in a crash loop, which printed log before it exited with 1.
func Crash(log string) Script { return Script{exitReason: "Error", exitCode: 1, log: log} }

// ProbeFailure is a running pod that is not Ready, with an Unhealthy event that gives the cause.
func ProbeFailure(cause string) Script { return Script{probeError: "Readiness probe failed: " + cause} }

// ConfigError is a pod whose container the kubelet cannot create, as for a Secret that its environment lacks.
func ConfigError(cause string) Script { return Script{configError: cause} }

// MountFailure is a pod whose volume cannot be set up.
func MountFailure(cause string) Script {
	return Script{mountError: "MountVolume.SetUp failed: " + cause}
}

// ScriptPods makes the present and future pods of a Deployment, in any namespace, show a state.
// A real controller is stopped. The status follows a moment after the call.
func (c *Cluster) ScriptPods(deployment string, script Script) {
	c.kubelet.rescript(deployment, func() { c.kubelet.scripts[deployment] = script })
}

// UnscriptPods lets the pods of a Deployment run again.
func (c *Cluster) UnscriptPods(deployment string) {
	c.kubelet.rescript(deployment, func() { delete(c.kubelet.scripts, deployment) })
}

func (k *kubelet) rescript(deployment string, change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
	for _, p := range k.podsOf(deployment) {
		if p.interrupt != nil {
			p.interrupt()
		}
	}
}

// play reports a script's state.
func (p *pod) play(ctx context.Context, script Script) {
	switch {
	case script.pullError != "":
		image := p.object.Spec.Containers[0].Image
		p.warn(ctx, "Failed", fmt.Sprintf("Failed to pull image %q: %s", image, script.pullError))
		p.report(ctx, waiting("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", image)), false)
	case script.configError != "":
		p.report(ctx, waiting("CreateContainerConfigError", script.configError), false)
	case script.mountError != "":
		p.warn(ctx, "FailedMount", script.mountError)
		p.report(ctx, waiting("ContainerCreating", ""), false)
	case script.probeError != "":
		for range 6 { // as after a minute
			p.warn(ctx, "Unhealthy", script.probeError)
		}
		p.report(ctx, running(), false)
	default:
		p.restarts += 3 // Enough to be a loop, and not one passing restart.
		log := p.logFile()
		err := errors.Join(os.MkdirAll(p.workingFolder(), 0o750), os.WriteFile(log, []byte(script.log), 0o600))
		if err != nil {
			p.report(ctx, waiting("CreateContainerError", err.Error()), false)
			return
		}
		p.kubelet.mu.Lock()
		p.log = log
		p.kubelet.mu.Unlock()
		p.crashed(ctx, script.exitReason, script.exitCode, 40*time.Second)
		p.restarts++
	}
}

// Freeze suspends the real controller of a Deployment, while its pod still says Ready.
func (c *Cluster) Freeze(deployment string) error {
	return c.kubelet.signal(deployment, syscall.SIGSTOP)
}

// Thaw resumes a frozen controller.
func (c *Cluster) Thaw(deployment string) error {
	return c.kubelet.signal(deployment, syscall.SIGCONT)
}

// Kill crashes the real controller of a Deployment once. It is restarted in the same pod.
func (c *Cluster) Kill(deployment string) error {
	return c.kubelet.signal(deployment, syscall.SIGKILL)
}

func (k *kubelet) signal(deployment string, signal syscall.Signal) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	err := fmt.Errorf("no real controller is running for Deployment %s", deployment)
	for _, p := range k.podsOf(deployment) {
		if p.process != nil {
			p.process.Signal(signal)
			err = nil
		}
	}
	return err
}
