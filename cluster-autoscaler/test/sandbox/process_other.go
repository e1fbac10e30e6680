//go:build !linux

package sandbox

import "os/exec"

// dieWithParent has no parent-death signal to ask for here. The child stays in the terminal's
// process group and so gets Ctrl-C itself.
func dieWithParent(*exec.Cmd) {}
