package process

import "syscall"

// attributes make the kernel kill the child even when its parent dies of SIGKILL.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
