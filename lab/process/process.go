// Package process runs the lab's child processes: each logs to a file and ends with its parent.
package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Spec describes a program to run.
type Spec struct {
	Path string
	Args []string
	// Env is the whole environment. Nothing is inherited, so that no child finds
	// the user's kubeconfig, proxy or credentials.
	Env []string
	// Log is the file that takes stdout and stderr. Its folder is the working directory.
	Log string
}

// Process is a started program.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Start runs a program in a process group of its own.
func Start(spec Spec) (*Process, error) {
	log, err := os.Create(spec.Log)
	if err != nil {
		return nil, fmt.Errorf("create log: %w", err)
	}
	cmd := exec.Command(spec.Path, spec.Args...)
	cmd.Env = append([]string{}, spec.Env...)
	cmd.Dir = filepath.Dir(spec.Log)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = attributes()

	p := &Process{cmd: cmd, log: spec.Log, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the forking thread ends,
		// so that thread is held for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		_ = log.Close() // The child has its own descriptor.
		started <- err
		if err == nil {
			_ = cmd.Wait() // ExitCode reports the outcome.
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", filepath.Base(spec.Path), err)
	}
	return p, nil
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for the end and returns the code as a shell would: 128 plus the signal, if one ended it.
func (p *Process) ExitCode() int {
	<-p.done
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends a signal to the process and its children, unless it has ended.
func (p *Process) Signal(signal syscall.Signal) {
	select {
	case <-p.done:
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, signal) // It fails only if the group has just ended.
	}
}

// Kill ends the process and its children at once, and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Terminate asks the process to end, and kills it after the grace period.
func (p *Process) Terminate(grace time.Duration) {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
}

// Await polls ready until it returns nil, the process ends, or ctx does.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	name := filepath.Base(p.cmd.Path)
	for {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return fmt.Errorf("%s exited before it was ready:\n%s", name, Tail(p.log, 15))
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w (last probe: %w)\n%s", name, ctx.Err(), err, Tail(p.log, 15))
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// LostPort reports whether the log says that another program took a port that was free when it was chosen.
func (p *Process) LostPort() bool {
	return strings.Contains(Tail(p.log, 50), "address already in use")
}

// Serve starts a server and waits until it is ready. It calls prepare again, for new ports, if the server lost one.
func Serve(ctx context.Context, prepare func() (Spec, error), ready func(context.Context) error) (*Process, error) {
	const attempts = 5
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for attempt := 1; ; attempt++ {
		spec, err := prepare()
		if err != nil {
			return nil, err
		}
		p, err := Start(spec)
		if err != nil {
			return nil, err
		}
		if err = p.Await(ctx, ready); err == nil {
			return p, nil
		}
		p.Kill()
		if attempt == attempts || !p.LostPort() {
			return nil, err
		}
	}
}

// Tail returns the last lines of a log file, or the reason why it cannot be read.
func Tail(path string, lines int) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return LastLines(string(data), lines)
}

// LastLines returns the last n lines of text.
func LastLines(text string, n int) string {
	lines := strings.SplitAfter(text, "\n")
	if lines[len(lines)-1] == "" {
		lines = lines[:len(lines)-1]
	}
	return strings.Join(lines[max(0, len(lines)-n):], "")
}
