package process

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// Output runs a command made by exec.CommandContext to its end and returns its stdout.
// An error carries the end of what the command printed.
func Output(cmd *exec.Cmd) ([]byte, error) {
	runtime.LockOSThread() // See Start.
	defer runtime.UnlockOSThread()

	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	cmd.SysProcAttr = attributes()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err,
			LastLines(string(out)+stderr.String(), 30))
	}
	return out, nil
}
