package sandbox

import (
	"os/exec"
	"syscall"
)

// dieWithParent also gives the child its own process group, so that Ctrl-C reaches only the
// sandbox, which then stops the children in order.
func dieWithParent(command *exec.Cmd) {
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Pdeathsig = syscall.SIGKILL
	command.SysProcAttr.Setpgid = true
}
