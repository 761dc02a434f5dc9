package cluster

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/process"
	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// Pace makes pods start and stop as slowly as they do on a real node.
// docs/development/lab.md lists all that it changes.
type Pace struct {
	// Pull is the time that one image takes. A node pulls one image at a time, and keeps it.
	Pull time.Duration
	// FailedPulls is the number of pulls that time out before the first one succeeds.
	FailedPulls int
	// ServiceDelay is the time from a pod being Ready until its Service leads to it.
	ServiceDelay time.Duration
	// HelmController runs the real helm-controller, which is built on first use.
	HelmController bool
}

// RealPace returns the pace of a healthy node, with the real helm-controller.
func RealPace() *Pace { return &Pace{Pull: 8 * time.Second, HelmController: true} }

// The kubelet's back-off, for both image pulls and restarts.
const (
	firstBackOff = 10 * time.Second
	lastBackOff  = 5 * time.Minute
)

// runPaced pulls the pod's images, and then runs its program or pretends to. Fillers are there from the start.
func (p *pod) runPaced(ctx context.Context) {
	container := p.object.Spec.Containers[0]
	if container.Image == fillerImage {
		p.report(ctx, running(), true)
		return
	}
	p.report(ctx, waiting("ContainerCreating", ""), false)
	for _, each := range p.object.Spec.Containers {
		if !p.pullImage(ctx, each.Image) {
			return
		}
	}
	if p.program() != "" {
		p.supervise(ctx)
		return
	}
	if _, found := p.awaitEnvironment(ctx); !found {
		return
	}
	state := p.started(ctx)
	if probe := container.ReadinessProbe; probe != nil {
		if !sleep(ctx, seconds(max(probe.InitialDelaySeconds, probe.PeriodSeconds))) {
			return
		}
	}
	p.report(ctx, state, true)
}

// started reports a container that runs and is not ready yet.
func (p *pod) started(ctx context.Context) corev1.ContainerState {
	name := p.object.Spec.Containers[0].Name
	p.inform(ctx, "Created", "Created container: "+name)
	p.inform(ctx, "Started", "Started container "+name)
	state := running()
	p.report(ctx, state, false)
	return state
}

// probeReadiness follows the container's readiness probe until the program or ctx ends.
func (p *pod) probeReadiness(ctx context.Context, program *process.Process, url string) {
	state := p.started(ctx)
	probe := p.object.Spec.Containers[0].ReadinessProbe
	if probe == nil {
		p.report(ctx, state, true)
		return
	}
	ready, failures := false, int32(0)
	for delay := seconds(probe.InitialDelaySeconds); ; delay = seconds(probe.PeriodSeconds) {
		select {
		case <-ctx.Done():
			return
		case <-program.Done():
			return
		case <-time.After(delay):
		}
		// The probe's own timeout of 1 s would fail on a busy test machine.
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := loopback.Probe(attempt, http.DefaultClient, url)
		cancel()
		if err == nil {
			failures = 0
		} else {
			failures++
			p.warn(ctx, "Unhealthy", "Readiness probe failed: "+err.Error())
		}
		wasReady := ready
		ready = err == nil || (ready && failures < probe.FailureThreshold)
		if ready != wasReady {
			p.report(ctx, state, ready)
		}
	}
}

// gracePeriod is the time that the pod's program gets between SIGTERM and SIGKILL.
func (p *pod) gracePeriod() time.Duration {
	if p.kubelet.pace == nil {
		return 2 * time.Second
	}
	return time.Duration(*p.object.Spec.TerminationGracePeriodSeconds) * time.Second
}

// writeNamespaceFile creates the file from which a controller learns the namespace of its leader's Lease.
func (p *pod) writeNamespaceFile() error {
	file := filepath.Join(p.workingFolder(), tools.NamespaceFile)
	if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
		return fmt.Errorf("make the folder of the namespace file: %w", err)
	}
	return os.WriteFile(file, []byte(p.object.Namespace), 0o600)
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

func seconds(count int32) time.Duration { return time.Duration(count) * time.Second }
