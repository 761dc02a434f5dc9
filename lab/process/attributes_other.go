//go:build !linux

package process

import "syscall"

// attributes cannot ask for a parent-death signal here, so a child outlives a parent that dies of SIGKILL.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
