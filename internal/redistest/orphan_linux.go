package redistest

import (
	"os/exec"
	"syscall"
)

// dieWithParent is for a test that is killed, and so runs no clean-up.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
